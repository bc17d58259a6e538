"""Time `kovan check` on a folder of 2,000 exports, made from the recorded cases."""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.cases import all_cases

WORKFLOWS = 2000

with tempfile.TemporaryDirectory() as folder:
    for number, case in zip(range(WORKFLOWS), itertools.cycle(all_cases("code-*"))):
        Path(folder, f"{number}.json").write_text(json.dumps(case["workflow"]))
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", "kovan", "check", "--json", folder], capture_output=True, check=False)
    print(f"{time.perf_counter() - started:.1f} s: {json.loads(done.stdout)['summary']}")
