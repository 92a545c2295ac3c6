"""Makes the imports of a command that logs quicker and smaller."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def quick_imports() -> Iterator[None]:
    gc.disable()  # imports make many objects and no garbage
    try:
        _do_without_rich()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _do_without_rich() -> None:
    """structlog imports it if it can, for tracebacks that the gateway never prints: 6 MiB."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        import_module("structlog")
        del sys.modules["rich"]
