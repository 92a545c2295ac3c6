"""AsyncAPI's own parser, as the judge of the gateway's AsyncAPI document."""

import json
import os
import subprocess

from dev import toolchain

_SCRIPT = """
const { Parser } = require("@asyncapi/parser");
new Parser().parse(require("fs").readFileSync(0, "utf8")).then(({ diagnostics }) => {
  const faults = diagnostics.filter((each) => each.severity <= 1);
  console.log(JSON.stringify(faults.map((each) => `${each.path.join("/")}: ${each.message}`)));
});
"""


def faults_of(document: object) -> list[str]:
    """The parser's errors and warnings."""
    modules = toolchain.npm("asyncapi", "@asyncapi/parser@3")
    result = subprocess.run(
        [toolchain.node(), "--eval", _SCRIPT],
        input=json.dumps(document),
        env=os.environ | {"NODE_PATH": str(modules)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=120,
    )
    faults: list[str] = json.loads(result.stdout)
    return faults
