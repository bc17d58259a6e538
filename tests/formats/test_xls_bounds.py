import pytest

from kovan import WorkflowFailed
from tests.support.engines import chain, engine, node, shared_loop  # noqa: F401


@shared_loop
async def test_columns_that_xls_cannot_hold_fail_by_name(engine):  # noqa: F811
    write = chain(node("Write", "convertToFile", 1.1, {"operation": "xls"}))
    assert (await engine.run(write, [{f"c{n}": n for n in range(256)}])).output[0]["binary"]
    with pytest.raises(WorkflowFailed, match="256 columns"):
        await engine.run(write, [{f"c{n}": n for n in range(257)}])
