"""A table of n8n's figures beside kovan's, printed as it grows."""

import json
import statistics


class Table:
    def __init__(self, unit):
        self._rows = {}
        print(f"{unit:<42}{'n8n':>10}{'kovan':>10}{'speed-up':>10}")

    def add(self, name, figures):
        ratio = figures.get("n8n", 0) / figures["kovan"] if "kovan" in figures else 0
        self._rows[name] = figures | {"speed-up": ratio}
        print(f"{name:<42}{figures.get('n8n', 0):>10.2f}{figures.get('kovan', 0):>10.2f}{ratio:>10.2f}", flush=True)

    def add_failure(self, name, error):
        self._rows[name] = {"speed-up": 0, "error": repr(error)}
        print(f"{name}: {error!r}", flush=True)

    def summarise(self, prefix):
        ratios = [row["speed-up"] for name, row in self._rows.items() if name.startswith(prefix)]
        if ratios and all(ratios):
            print(f"{prefix} geometric mean {statistics.geometric_mean(ratios):.2f}, worst row {min(ratios):.2f}")

    def finish(self):
        """Print the table as one line of JSON, and return the exit status."""
        print(json.dumps(self._rows))
        return int(any("error" in row for row in self._rows.values()))
