"""How long do large executions take to open?

    python -m bench.serving.pages

Each is opened in Chromium, first when the server has never shown it, and then again. `server` is the time to the
first byte and `drawn` the time to the load event, as the browser measures them. `report` is what `--report` adds to
`kovan run`. Times but the first are medians.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from kovan.workflows import Engine, Workflow
from kovan_engine.hosting.pages.report import report_of
from tests.support.browsers import chromium
from tests.support.serving import serving
from tests.support.shown_workflows import many_items, many_nodes, many_runs, orders
from tests.support.visitors import Visitor, run_until

CASES = {
    "9 nodes, 240 items": orders(),
    "100,000 items": many_items(100_000),
    "10,000 node runs": many_runs(10_000),
    "100,000 node runs": many_runs(100_000),
    "500 nodes": many_nodes(500),
}
VISITS = 5
TIMING = """() => {
    const [visit] = performance.getEntriesByType('navigation');
    return [visit.responseStart - visit.requestStart, visit.loadEventStart, visit.decodedBodySize];
}"""
ROW = "{:<20}{:>16}{:>16}{:>16}{:>16}{:>10}{:>12}{:>12}"


async def visit(page, url):
    await page.goto("about:blank")
    await page.goto(url)
    return await page.evaluate(TIMING)


async def report(engine, export):
    workflow = Workflow.parse(export)
    run = await engine.run(workflow, check=False)
    assert run.status == "success" or run.last_node == "Write invoice", run.error
    began = time.perf_counter()
    size = len(await report_of(workflow, run))
    return f"{(time.perf_counter() - began) * 1000:.0f} ms", f"{size / 1000:.0f} kB"


async def main(root):
    async with serving(root, CASES.values()) as served, chromium() as browser, Engine() as engine:
        visitor = Visitor(await browser.new_page(), served)
        await visitor.open("orders")  # the first visit of all compiles the templates
        await report(engine, orders())
        print(ROW.format("", "first: server", "drawn", "again: server", "drawn", "page", "report", "file"))
        for name, export in CASES.items():
            execution_id = await run_until(served, export["id"])
            _, ended = await served.api("GET", f"executions/{execution_id}")
            assert ended["status"] == "success" or ended["lastNode"] == "Write invoice", ended["error"]
            url = f"{served.url}/executions/{execution_id}"
            first, *later = [await visit(visitor.page, url) for _ in range(1 + VISITS)]
            again = [statistics.median(each) for each in zip(*later, strict=True)]
            times = (f"{each:.0f} ms" for each in (*first[:2], *again[:2]))
            print(ROW.format(name, *times, f"{first[2] / 1000:.0f} kB", *await report(engine, export)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
