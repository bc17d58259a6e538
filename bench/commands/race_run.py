"""Time `kovan run` beside `n8n execute` on small exports, from the start of the command to its exit.

    python -m bench.commands.race_run [--rounds N]

PEER_DIR is where bench/peer/install-n8n put n8n. Importing the workflows into n8n is not timed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.executions.engine import IF, SET
from bench.peer.processes import KOVAN, PEER, free_port
from bench.peer.table import Table
from tests.support.engines import chain, code, node

NUMBER = node("Number", "set", 3.4, {"assignments": {"assignments": [{"name": "n", "type": "number", "value": 5}]}})
EXPORTS = {
    "Set, Set, If": chain(NUMBER, SET, IF),
    "Set, If, Code": chain(NUMBER, IF, code("Code", "return [{ n: $json.n }];")),
}


def seconds(command, environment):
    started, cpu_before = time.perf_counter(), sum(os.times()[2:4])
    # The output decides, not the exit status, which is now and then a crash for n8n.
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if '"n":5' not in done.stdout.replace(" ", ""):
        raise SystemExit(f"{command} did not give the expected item: {done.stdout[-300:]}")
    return {"wall": time.perf_counter() - started, "CPU": sum(os.times()[2:4]) - cpu_before}


def main(rounds, folder):
    environment = os.environ | {"N8N_USER_FOLDER": str(folder), "N8N_RUNNERS_MODE": "internal"}
    environment["N8N_RUNNERS_BROKER_PORT"] = str(free_port())
    exports = [{"id": f"race{number}", "name": name, **each} for number, (name, each) in enumerate(EXPORTS.items())]
    (folder / "all.json").write_text(json.dumps(exports))
    importing = [PEER / "n8n", "import:workflow", f"--input={folder / 'all.json'}"]
    subprocess.run(importing, env=environment, capture_output=True, check=True)
    table = Table("seconds per command")
    for export in exports:
        (folder / "one.json").write_text(json.dumps(export))
        commands = {
            "n8n": [PEER / "n8n", "execute", f"--id={export['id']}", "--rawOutput"],
            "kovan": [*KOVAN, "run", folder / "one.json"],
        }
        seconds(commands["kovan"], environment)  # fills the cache of the compiled guest, as the import did n8n's
        times = [{side: seconds(command, environment) for side, command in commands.items()} for _ in range(rounds)]
        for clock in ("wall", "CPU"):
            medians = {side: statistics.median(each[side][clock] for each in times) for side in commands}
            table.add(f"{export['name']}, {clock}", medians)
    return table.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(parser.parse_args().rounds, Path(scratch)))
