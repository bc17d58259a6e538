"""Probes are scripts that try many inputs. What Node 24 gave for them is kept in `node/`.

To record them again: `python -m tests.platform.recording PATH_OF_NODE_24 [PROBE...]`. Node needs the packages of
`tests/libraries` installed.
"""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.libraries import LIBRARIES

HERE = Path(__file__).parent
PROBES = sorted(path.stem for path in (HERE / "probes").glob("*.js"))

# `probe(work)` keeps what the work gives or throws, under its source or a label. `random(n)` is seeded.
_FRAME = """
const pending = [];
const probe = (label, work = label) => void pending.push([`${label}`.replace(/^(async )?\\(\\) => /, ''), work]);
let seed = 20240305;
const random = n => (seed = (seed * 48271) %% 2147483647) %% n;
const pick = list => list[random(list.length)];
{
%s
}
const isLost = value => value === undefined || typeof value === 'bigint' || value !== value;
const plain = (_, value) => (isLost(value) ? `<${value}>` : value);
const outcomes = {};
for (const [label, work] of pending) {
  try {
    outcomes[label] = await work();
  } catch (error) {
    outcomes[label] = { thrown: error.name, code: error.code ?? null, message: error.message };
  }
}
return JSON.stringify(outcomes, plain);
"""


def script(probe):
    return _FRAME % (HERE / "probes" / f"{probe}.js").read_text()


def zone_of(probe):
    return "America/New_York" if probe == "local-time" else "UTC"


def recorded(probe):
    return json.loads((HERE / "node" / f"{probe}.json").read_text())


def record(node, probe):
    program = f"(async () => {{{script(probe)}}})().then(text => process.stdout.write(text))"
    environment = {"TZ": zone_of(probe), "NODE_PATH": str(LIBRARIES / "node_modules")}
    text = subprocess.check_output([node, "--no-warnings", "-"], input=program.encode(), env=environment)
    lines = (
        json.dumps(dict([entry]), ensure_ascii=False, separators=(",", ":"))[1:-1] for entry in json.loads(text).items()
    )
    (HERE / "node" / f"{probe}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", errors="backslashreplace")


if __name__ == "__main__":
    for name in sys.argv[2:] or PROBES:
        record(sys.argv[1], name)
