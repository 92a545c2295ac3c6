"""Writes each dashboard's JSON next to its source."""

from pathlib import Path

from dashboards.boards import BOARDS

for board in BOARDS:
    (Path(__file__).parent / f"{board.name}.json").write_text(board.to_json())
