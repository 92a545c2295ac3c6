"""How a configuration is refused: every problem at once, with place and fix, and no secret."""


class ConfigError(Exception):
    """Its text is all that the user needs: one line for each problem."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems
