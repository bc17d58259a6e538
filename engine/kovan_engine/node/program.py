"""A node's JavaScript half."""

from pathlib import Path


class Program:
    """A script beside a Python module: `Program(__file__, "sql.js")`.

    The sandbox's build gathers every script under `node/` and `nodes/` that has a default export, and knows each by
    its file name. So the script is never read here, and a change to it needs a new build.
    """

    def __init__(self, module_file: str, file_name: str) -> None:
        script = Path(module_file).parent / file_name
        if not script.is_file():
            raise ImportError(f"{script} does not exist")
        self.name = script.stem
