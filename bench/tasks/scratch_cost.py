"""The CPU time that a scratch folder adds to a tiny Python task that does not use it. It needs `perf`.

python -m bench.tasks.scratch_cost

Counts the client, runner, fork server, file proxy and sandboxes together, with folders and without, in alternation.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TASKS, ROUNDS = 300, 5
# Has the runner start fork servers that ask for no scratch folders.
_WITHOUT = """
from kovan_sandboxes.fork_server import launch
launch.RUN = '''from kovan_sandboxes.confinement.guards import Guards, replace
Guards.build = lambda self, files, build=Guards.build: build(self, replace(files, scratch=False))
''' + launch.RUN
"""
_CLIENT = f"""
import kovan, sys
with kovan.Client(environment={{"PYTHONPATH": sys.argv[1]}}) as client, open(sys.argv[2], "w", buffering=1) as perf:
    print(client.run("import os; return [{{'in': os.getcwd()}}]", language="python").rows[0]["in"])
    client.run("return []")
    print("enable", file=perf)
    for _ in range({TASKS}):
        client.run("return _items", [{{"n": 1}}], language="python")
    print("disable", file=perf)
"""


def milliseconds_for_each_task(folder, *, scratch):
    Path(folder, "sitecustomize.py").write_text("" if scratch else _WITHOUT)
    perf = ["perf", "stat", "-x,", "-e", "task-clock", "--delay=-1", f"--control=fifo:{folder}/perf"]
    client = [sys.executable, "-c", _CLIENT, folder, f"{folder}/perf"]
    ran = subprocess.run([*perf, *client], capture_output=True, text=True, check=True)
    assert (ran.stdout.strip() != "/") == scratch
    return float(ran.stderr.splitlines()[-1].split(",")[0]) / TASKS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mkfifo", f"{folder}/perf"], check=True)
        rounds = [[milliseconds_for_each_task(folder, scratch=on) for on in (False, True)] for _ in range(ROUNDS)]
    without, with_folder = map(statistics.median, zip(*rounds, strict=True))
    print(*(f"{one:.2f} {other:.2f}" for one, other in rounds), sep="\n")
    print(f"{without:.2f} ms without, {with_folder:.2f} ms with: {with_folder / without - 1:+.1%}")
