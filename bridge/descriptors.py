"""How many files and sockets this process may have open."""

import sys


def descriptor_limit() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return most if most > 0 else sys.maxsize
