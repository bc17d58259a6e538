"""Small integration packages of our own, from `tests/integrations/packages`, installed as an operator's would be.

`n8n-workflow` and `n8n-core` there stand in for n8n's libraries, with only the rules that these nodes need.
`make interop` runs the real ones.
"""

import shutil
import tempfile
from functools import cache
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "integrations" / "packages"


def install(folder, *names):
    """Returns `folder`, which is then a value for `KOVAN_INTEGRATIONS`."""
    for name in ("n8n-workflow", "n8n-core", *names):
        shutil.copytree(SOURCES / name, folder / "node_modules" / name)
    return folder


@cache
def _shared():
    keeper = tempfile.TemporaryDirectory()
    names = [
        str(path.relative_to(SOURCES)) for pattern in ("", "@*/") for path in SOURCES.glob(f"{pattern}n8n-nodes-*")
    ]
    return keeper, install(Path(keeper.name), *names)


def installed():
    """A folder with all of them. Tests share it, so that each package is described only once."""
    return str(_shared()[1])


def package_node(name, kind, version=1, credentials=(), extra=None, **parameters):
    """`kind` is such as "shop.orders". Each of `credentials` is a type, and also the name of a credential."""
    attached = {each: {"name": each} for each in credentials}
    described = {"name": name, "type": f"n8n-nodes-{kind}", "typeVersion": version, "position": [0, 0]}
    return described | {"parameters": parameters, "credentials": attached} | (extra or {})


def attach(workflow, root, **sub_nodes):
    """Add sub-nodes, by the kind of their connection: `attach(workflow, "Agent", ai_tool=[one, other])`."""
    for kind, nodes in sub_nodes.items():
        for node in nodes:
            workflow["nodes"].append(node)
            workflow["connections"][node["name"]] = {kind: [[{"node": root, "type": kind, "index": 0}]]}
    return workflow
