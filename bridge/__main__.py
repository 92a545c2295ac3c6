"""`python -m bridge` is the command `threadpage-bridge`."""

from bridge.cli import main

main(prog_name="threadpage-bridge")
