"""The files that are made from the chart or for it. A test fails if one differs from its source.

`make generate` rewrites them, after the dashboards and alerts that some are copies of.
"""

from collections.abc import Iterator
from pathlib import Path

from dev.kubernetes import CHART, render

DASHBOARDS = CHART.parent / "dashboards"
COPIES = CHART / "files"  # Helm reads nothing outside a chart
MANIFESTS = CHART.parent / "deploy" / "kubernetes"
HEADER = "# Written by `make generate` from the chart, with helm/examples/minimal.yaml.\n"


def wanted() -> dict[Path, str]:
    sources = [DASHBOARDS / "alerts.yaml", *DASHBOARDS.glob("*.json")]
    copies = {COPIES / source.name: source.read_text() for source in sources}
    manifests = render("--values", CHART / "examples" / "minimal.yaml")
    return copies | {MANIFESTS / "threadpage-bridge.yaml": HEADER + manifests}


def present() -> Iterator[Path]:
    yield from COPIES.glob("*")
    yield from MANIFESTS.glob("*")


def main() -> None:
    files = wanted()
    for path in set(present()) - set(files):
        path.unlink()
    for path, text in files.items():
        path.write_text(text)


if __name__ == "__main__":
    main()
