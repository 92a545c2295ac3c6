import os
import pty
import re
from contextlib import suppress

import pytest


class Terminal:
    """A process is given `device`. A person reads `text()` and types."""

    def __init__(self, screen, device):
        self.device = device
        self._screen = screen
        self._shown = bytearray()

    def text(self):
        """All that has been shown, without its colours."""
        with suppress(BlockingIOError):
            while True:
                self._shown += os.read(self._screen, 65_536)
        return re.sub(r"\x1b\[[\d;]+m", "", self._shown.decode(errors="replace"))

    def type(self, line):
        os.write(self._screen, f"{line}\n".encode())


@pytest.fixture
def terminal():
    screen, device = pty.openpty()
    os.set_blocking(screen, False)
    yield Terminal(screen, device)
    os.close(screen)
    os.close(device)
