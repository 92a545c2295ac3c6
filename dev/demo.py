"""`threadpage-bridge demo` on a broker of its own, which stops only after the demo has ended."""

import sys

from bridge import cli
from dev.kafka import Cluster, until_interrupted


def main(options: list[str]) -> None:
    print("Starting a local Kafka broker", file=sys.stderr)
    with until_interrupted(), Cluster() as cluster:
        cli.main(["demo", "--kafka", cluster.bootstrap, *options], prog_name="threadpage-bridge")


if __name__ == "__main__":
    main(sys.argv[1:])
