import pytest

from kovan import WorkflowFailed
from tests.support.engines import chain, engine, node, shared_loop  # noqa: F401


@shared_loop
async def test_twenty_thousand_rows_fit_in_the_memory_limit(engine):  # noqa: F811
    nodes = (
        node("Write", "convertToFile", 1.1, {"operation": "xls"}),
        node("Read", "extractFromFile", 1, {"operation": "xls"}),
    )
    rows = [{"a": n, "b": n, "c": "x", "d": "y"} for n in range(20_000)]
    assert [item["json"] for item in (await engine.run(chain(*nodes), rows)).output] == rows


@shared_loop
async def test_columns_that_xls_cannot_hold_fail_by_name(engine):  # noqa: F811
    write = chain(node("Write", "convertToFile", 1.1, {"operation": "xls"}))
    assert (await engine.run(write, [{f"c{n}": n for n in range(256)}])).output[0]["binary"]
    with pytest.raises(WorkflowFailed, match="256 columns"):
        await engine.run(write, [{f"c{n}": n for n in range(257)}])
