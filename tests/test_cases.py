"""Every recorded case, against what n8n did. Select some with `-k`, by file name or by words of the case's name."""

import json

import pytest

from kovan_common import json_text
from tests.support.cases import DIFFERENCES, FOLDER, difference, read_cases, summarize
from tests.support.engines import engine, shared_loop  # noqa: F401


def _parameter(path, case):
    reason = DIFFERENCES.get(case["name"])
    marks = [pytest.mark.xfail(reason=reason, strict=True)] if reason else []
    return pytest.param(case, id=f"{path.stem}: {case['name']}", marks=marks)


CASES = [_parameter(path, case) for path in sorted(FOLDER.glob("*.jsonl")) for case in read_cases(path)]


@shared_loop
@pytest.mark.parametrize("case", CASES)
async def test_matches_n8n(engine, case):  # noqa: F811
    run = await engine.run(case["workflow"], check=False)
    if found := difference(case, summarize(json.loads(json_text.encode(run.record())))):
        pytest.fail(found, pytrace=False)
