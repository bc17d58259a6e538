import json

import pytest
from msgspec import Raw

from kovan_broker import encoded_items
from kovan_common import json_text
from kovan_common.tasks import results
from kovan_common.tasks.errors import CodeFailed, InvalidResult

FILE = {"file": {"data": "aGk="}}
ACCEPTED = [
    ([], []),
    ([{"json": {"a": 1}, "pairedItem": 0}], [{"json": {"a": 1}, "pairedItem": 0}]),
    ([{"json": {}, "binary": FILE, "index": 2}], [{"json": {}, "binary": FILE, "index": 2}]),
    ([{"a": 1}, {}], [{"json": {"a": 1}}, {"json": {}}]),
    ([{"binary": FILE}], [{"json": {}, "binary": FILE}]),
    ([{"error": "x"}], [{"json": {"error": "x"}}]),
    ({"a": 1}, [{"json": {"a": 1}}]),
    ({"json": {}, "extra": 1}, [{"json": {}, "extra": 1}]),
    ({"json": 0}, [{"json": {"json": 0}}]),
]
REFUSED = [
    (None, "doesn't return items"),
    ("text", "doesn't return items"),
    ([[{}]], "doesn't return items"),
    ([{}, None], "doesn't return items"),
    ([{"id": 1, "index": 2}], r"Invalid output format \[item 0\]"),
    ([{"json": {}}, {"id": 1}], r"Unknown top-level item key: id \[item 1\]"),
    ([{"json": {}}, {}], "Inconsistent item format"),
    ([{"binary": {}}, {}], "Inconsistent item format"),
    ([{"json": []}], "'json' property isn't an object"),
    ([{"json": {}, "binary": None}], "'binary' property isn't an object"),
    ({"json": "text"}, "'json' property isn't an object"),
]


@pytest.mark.parametrize(("result", "items"), ACCEPTED)
def test_results_are_normalised(result, items):
    assert results.all_items(result, "javascript") == items


@pytest.mark.parametrize(("result", "message"), REFUSED)
def test_what_is_not_items_is_refused(result, message):
    with pytest.raises(InvalidResult, match=message):
        results.all_items(result, "javascript")


@pytest.mark.parametrize("result", [result for result, _ in ACCEPTED + REFUSED])
def test_the_fast_path_passes_only_what_the_full_rule_leaves_unchanged(result):
    quick = encoded_items.of_result(Raw(json.dumps(result)))
    assert quick is None or json.loads(json_text.encode(quick)) == results.all_items(result, "python")


@pytest.mark.parametrize("text", ['[{"json": {"a": 1}}]', '[{"a": 1}]', '{"a": 1}', '{"json": {"a": 1}}'])
def test_the_usual_results_are_not_decoded(text):
    (item,) = encoded_items.of_result(Raw(text))
    assert bytes(item.json) == b'{"a": 1}'


@pytest.mark.parametrize("count", [1_000_001, 20_000_000])
def test_a_list_of_too_many_items_is_refused(count):
    with pytest.raises(encoded_items.TooManyItems):
        encoded_items.of_input(Raw(b"[" + b"{}," * (count - 1) + b"{}]"))


def test_a_per_item_failure_names_the_item_in_the_whole_input():
    with pytest.raises(InvalidResult, match=r"isn't a dictionary \[item 1001\]"):
        results.each_item([{"json": {}}, {"json": [1]}], "python", start=1000)


def per_item_tasks(code, items, language="javascript"):
    settings = results.code_settings(code, "trigger", per_item=True, continue_on_fail=False)
    return [(own.get("chunk"), part) for own, part in results.tasks_of(language, settings, items)]


def test_per_item_javascript_is_cut_into_thousands():
    items = list(range(1001))
    assert per_item_tasks("", []) == []
    assert per_item_tasks("", items, "python") == [(None, items)]
    assert per_item_tasks("", items) == [
        ({"startIndex": 0, "count": 1000}, items[:1000]),
        ({"startIndex": 1000, "count": 1}, [1000]),
    ]


def test_per_item_code_may_name_the_whole_input_only_in_comments():
    assert per_item_tasks("// $input.all()\nreturn $json", [{}])
    with pytest.raises(CodeFailed) as failure:
        per_item_tasks("// $input.all()\nreturn { small: 1 }", [{}])
    assert failure.value.line == 2
