"""Every recorded case, against what n8n did. Select some with `-k`, by file name or by words of the case's name."""

import json
from pathlib import Path

import pytest

import kovan_engine
from kovan_common import json_text
from tests.support.cases import CATCH_ALL, DIFFERENCES, FOLDER, difference, read_cases, summarize
from tests.support.engines import engine, engine_on_node, node_major, shared_loop  # noqa: F401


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


ON_NODE = [case for case in CASES if case.id.startswith(("code-js", "expression"))]
# n8n was recorded on Node 24. An older V8 or ICU words, rounds or parses these otherwise.
NEED_NODE_24 = (
    "code-js-core/errors: text that is not JSON",
    "code-js/locale: English field combinations",
    "code-js/numbers: Math functions to the last digit",
    "code-js/regex: loose patterns that browsers accept",
)


@shared_loop
@pytest.mark.parametrize("case", ON_NODE)
async def test_matches_n8n_on_node(engine_on_node, case):  # noqa: F811
    run = await engine_on_node.run(case["workflow"], check=False)
    if found := difference(case, summarize(json.loads(json_text.encode(run.record())))):
        if case["name"] in NEED_NODE_24 and node_major() < 24:
            pytest.xfail(found)
        pytest.fail(found, pytrace=False)


def _outcome(*, node="A", error="no stock", fields=None, **file):
    item = {"json": fields or {"a": 1, "b": 2}, "binary": {"data": {"data": "YQ==", "fileSize": "1 B", **file}}}
    runs = {"Start": [{"executionIndex": 0, "data": {"main": [[item]]}}]}
    runs[node] = [{"executionIndex": 1, "error": {"message": error}}]
    return summarize({"status": "error", "data": {"resultData": {"runData": runs, "error": {"message": error}}}})


@pytest.mark.parametrize(
    "change", [{"fields": {"b": 2, "a": 1}}, {"data": "Yg=="}, {"fileSize": "2 B"}, {"node": "B"}, {"error": "other"}]
)
def test_the_comparer_sees_key_order_files_and_where_and_why_a_case_failed(change):
    assert difference({"expect": _outcome()}, _outcome(id="stored elsewhere")) is None
    assert difference({"expect": _outcome()}, _outcome(**change))


def test_the_engines_catch_all_is_never_a_match():
    case = {"expect": _outcome(), "error_has": "stock"}
    assert difference(case, _outcome(error="out of stock")) is None
    assert difference(case, _outcome(error=f"The node {CATCH_ALL} (KeyError: 'stock')"))
    assert any(CATCH_ALL in path.read_text() for path in Path(kovan_engine.__file__).parent.rglob("*.py"))
