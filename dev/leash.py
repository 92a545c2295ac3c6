"""Runs a program that cannot outlive its parent, even one that is killed with SIGKILL.

The program gets a session of its own, so Ctrl-C reaches only the parent, which decides the order
of stopping. A watcher waits on a pipe that only the parent holds, and kills the program at its end.
"""

import subprocess
from collections.abc import Sequence
from pathlib import Path

WATCHER = 'read -r released || kill -KILL "$0"'


class Leashed:
    """A running program, with its output appended to `log`."""

    def __init__(self, command: Sequence[str | Path], log: Path) -> None:
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self._process.pid
        self._watcher = subprocess.Popen(
            ["/bin/sh", "-c", WATCHER, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def status(self) -> int | None:
        """The exit status, or None while it runs."""
        status = self._process.poll()
        if status is not None:
            self._release()
        return status

    def wait(self, seconds: float) -> int:
        status = self._process.wait(seconds)
        self._release()
        return status

    def stop(self, seconds: float) -> None:
        """Ask it to end, and kill it if it has not after `seconds`."""
        self._process.terminate()
        try:
            self.wait(seconds)
        except subprocess.TimeoutExpired:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self.wait(30)

    def _release(self) -> None:
        """Send the watcher away: the process ID may soon be another program's."""
        if self._watcher.returncode is None:
            self._watcher.communicate(b"\n", timeout=30)
