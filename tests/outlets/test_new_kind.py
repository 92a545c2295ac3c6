"""A new kind of endpoint is one folder, and one line in the table."""

from bridge import outlet_table
from tests.harness import until

FOLDER = """
from contextlib import nullcontext
from pathlib import Path

from bridge.config import EndpointSettings
from bridge.delivery.kind import Answer, EndpointKind, Outlet


class Settings(EndpointSettings):
    path: Path


class Lines(EndpointKind):
    def __init__(self, context, settings):
        self.path = settings.path

    def open(self):
        return nullcontext(self)

    async def send(self, message):
        with self.path.open("a") as file:
            print(message.id, file=file)
        return Answer("delivered")


OUTLET = Outlet(Settings, Lines)
"""


async def test_a_kind_that_writes_lines_needs_nothing_else(rig, tmp_path, monkeypatch):
    (tmp_path / "lines_outlet").mkdir()
    (tmp_path / "lines_outlet" / "__init__.py").write_text(FOLDER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(outlet_table.KINDS, "lines", outlet_table.Row("lines_outlet"))
    path = tmp_path / "lines.txt"
    path.touch()
    endpoints = {"file": {"kind": "lines", "path": str(path), "ordering": "feed"}}
    async with rig.running(endpoints=endpoints):
        sent = rig.account.emit(3)
        await until(lambda: path.read_text().split() == sent)
