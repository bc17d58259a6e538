"""HTTP Request and the helpers, against what a live n8n sent to the same mock and made of its answers."""

import json
from pathlib import Path

import pytest

from kovan_common import json_text
from tests.http.mock import RECORDED_PORT
from tests.support.cases import difference, read_cases, summarize
from tests.support.engines import shared_loop

CASES = read_cases(Path(__file__).with_name("cases.jsonl"))


@shared_loop
@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
async def test_matches_n8n(engine, origin, case):
    case = json.loads(json.dumps(case).replace(f":{RECORDED_PORT}", f":{origin.rpartition(':')[2]}"))
    run = await engine.run(case["workflow"], check=False)
    if found := difference(case, summarize(json.loads(json_text.encode(run.record())))):
        pytest.fail(found, pytrace=False)
