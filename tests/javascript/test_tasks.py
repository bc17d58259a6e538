"""What a task sends besides its result, and the modes that recorded workflows do not reach."""

import pytest

from kovan_common.view.errors import ViewError
from tests.support.guest import evaluate, execution, run, run_program

EACH = "runOnceForEachItem"
ROWS = [{"id": index, "tags": [{"n": index}]} for index in range(2500)]


def questions(outcome):
    queries = [params for name, params in outcome.calls if name == "kovan.view"]
    return [query[-1][0] if query[0] == "located" else query[0] for query in queries]


def test_logs_are_formatted_as_n8n_formats_them():
    code = """
        const ring = { a: 1 }; ring.ring = ring;
        console.log('text', 1, undefined, ring, this); console.error(new TypeError('bad')); console.table([]);
    """
    assert run(code).logs == [
        ["'text'", "1", None, '{"a":1,"ring":"[Circular Reference]"}', "[[ExecutionContext]]"],
        ["'TypeError: bad'"],
    ]


def test_helpers_overlap_and_give_buffers():
    def answer(name, params):
        return {"type": "Buffer", "data": [params[0]]}

    code = "return (await Promise.all([65, 66].map(n => helpers.getBinaryDataBuffer(n, 'data')))).join('')"
    assert evaluate(code, rpc=answer) == "AB"


def test_a_failed_helper_is_plain_data_and_has_no_line():
    def refuse(name, params):
        raise ValueError("refused")

    assert evaluate("return helpers.request().catch(e => e instanceof Error)", rpc=refuse) is False
    assert run("await helpers.request()", rpc=refuse).error["message"] == "refused"


def test_static_data_is_sent_whole_and_only_if_changed():
    data = execution([{}], static_data={"global": {"seen": 1}, "node:Other": {"kept": True}})
    assert "staticData" not in run("return $getWorkflowStaticData('node')", data=data).data
    changed = run("$getWorkflowStaticData('global').seen++", data=data).data
    assert changed["staticData"] == {"global": {"seen": 2}, "node:Other": {"kept": True}}


def test_custom_data_is_sent_only_if_written():
    assert "customData" not in run("return $execution.customData.getAll()").data
    assert run("$execution.customData.set('order', 7)").data["customData"] == {"order": "7"}


def test_a_chunk_keeps_absolute_indexes():
    code = "return { index: $itemIndex, own: item.json.id, view: $json.id, paired: $('Source').item.json.id }"
    result = evaluate(code, ROWS, mode=EACH, chunk={"startIndex": 1000, "count": 2})
    assert result[1] == {
        "json": {"index": 1001, "own": 1001, "view": 1001, "paired": 1001},
        "pairedItem": {"item": 1001},
    }


def test_pairing_is_asked_for_many_items_at_once():
    outcome = run("return items.map((_, i) => $('Source').itemMatching(i).json.id)", ROWS)
    assert outcome.result == list(range(2500))
    assert questions(outcome).count("paired") == 4


@pytest.mark.parametrize("count", [3, 2500])
def test_each_item_gets_another_nodes_items_unchanged(count):
    code = """
        const rows = $('Source').all(), before = [rows.length, rows[1].json.tags[0].n, 'id' in rows[2].json];
        rows[1].json.tags[0].n += 10; delete rows[2].json.id; rows.pop();
        return { before, after: [$('Source').all().length, rows[1].json] };
    """
    outcome = run(code, ROWS[:count], mode=EACH, chunk={"startIndex": 0, "count": 3})
    expected = {"before": [count, 1, True], "after": [count - 1, {"id": 1, "tags": [{"n": 11}]}]}
    assert [item["json"] for item in outcome.result] == [expected] * 3
    assert questions(outcome).count("all") == 1


def test_a_syntax_error_fails_each_item_under_continue_on_fail():
    result = evaluate("return [1;", [{}, {}], mode=EACH, continueOnFail=True)
    assert result == [{"json": {"error": "Unexpected token ';'"}, "pairedItem": {"item": index}} for index in (0, 1)]


def test_run_code_has_only_its_own_properties():
    code = "return [items.sort(), typeof $json, typeof helpers]"
    result = evaluate(code, mode="runCode", additionalProperties={"items": [2, 1]})
    assert result == [[1, 2], "undefined", "undefined"]


def test_a_tool_gets_its_query():
    assert evaluate("return query.toUpperCase()", additionalProperties={"query": "hi"}) == "HI"


def test_an_error_in_a_timer_fails_the_task():
    code = "setTimeout(() => { throw new Error('late'); }); await new Promise(done => setTimeout(done, 500))"
    assert run(code).error["message"] == "late"


def test_empty_code_and_unknown_programs_fail_by_name():
    assert run("").error["message"] == "No code to execute"
    assert '"absent"' in run_program("absent", {}).error["message"]


def test_the_syntax_program_finds_errors_and_runs_nothing():
    sources = ["return 1", "\n\nconst = 2", "}); console.log('ran'); (function () {"]
    outcome = run_program("syntax", {"sources": sources})
    assert outcome.result["errors"] == [None, {"message": "Unexpected token '='", "line": 3}, None]
    assert {"$json", "items", "item", "Buffer", "Math"} <= set(outcome.result["globals"])
    assert outcome.logs == []


def test_undefined_removes_a_key_from_the_view():
    assert evaluate("$json.a = undefined; return Object.keys($json)", [{"a": 1, "b": 2}]) == ["b"]


def test_a_view_is_written_with_its_own_changes_and_those_to_the_real_input():
    code = """
        items[0].json.real = 1; $json.tags[0].n = 5; delete $json.id; $input.all()[1].json.tags.push('x');
        return [$input.all().map(item => item.json), items[0].json];
    """
    view = [{"tags": [{"n": 5}], "real": 1}, {"id": 1, "tags": [{"n": 1}, "x"]}]
    assert evaluate(code, ROWS[:2]) == [view, {"id": 0, "tags": [{"n": 0}], "real": 1}]


def test_the_platform_is_strict_and_users_code_is_not():
    assert evaluate("try { ''.toLocaleUpperCase.call(null); } catch (error) { return error.name; }") == "TypeError"
    assert evaluate("undeclared = 1; return [undeclared, (function () { return typeof this; })()]") == [1, "object"]


@pytest.mark.parametrize("change", ["reverse()", "sort((a, b) => b.json.id - a.json.id)", "pop()", "splice(0, 2)"])
@pytest.mark.parametrize("first", ["$json.id", "0"])
def test_reordering_items_leaves_the_view_as_it_came(first, change):
    code = f"{first}; items.{change}; return [$input.all().map(item => item.json.id), $input.last().json.id]"
    assert evaluate(code, ROWS[:3]) == [[0, 1, 2], 2]


def test_reordering_a_list_inside_an_item_neither_repeats_nor_loses_its_rows():
    code = "$json.rows[0]; items[0].json.rows.reverse(); return $json.rows.map(row => row.id)"
    assert evaluate(code, [{"rows": ROWS[:3]}]) == [0, 1, 2]


@pytest.mark.parametrize(("mode", "count"), [("runOnceForAllItems", 3), (EACH, 3), (EACH, 2500)])
@pytest.mark.parametrize("first", range(5))
def test_a_write_to_another_nodes_item_shows_under_each_name(mode, count, first):
    code = f"""
        const node = $('Source');
        const names = [() => node.first(), () => node.item, () => $node.Source, () => node.all()[0],
            () => $items('Source', 0, 0)[0]];
        names[{first}]().json.id = 7; node.last().json.id = 8;
        return {{ ids: [...names.map(read => read().json.id), node.all().at(-1).json.id] }};
    """
    result = evaluate(code, ROWS[:count], mode=mode, chunk={"startIndex": 0, "count": 1})
    assert (result[0]["json"] if mode == EACH else result) == {"ids": [7, 7, 7, 7, 7, 8]}


def test_sorting_another_nodes_items_leaves_the_pairing_alone():
    assert evaluate("$('Source').all().reverse(); return $('Source').itemMatching(0).json.id", ROWS[:3]) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            "getBinaryDataBuffer(0, 'scan')",
            "helpers.getBinaryDataBuffer could not read the binary field 'scan' of item 0",
        ),
        ("binaryToString(5)", "helpers.binaryToString failed"),
    ],
)
def test_a_helper_that_n8n_fails_without_a_word_is_named_with_its_line(call, message):
    def as_n8n_fails(name, params):
        raise ViewError("")

    assert run(f"\nawait helpers.{call}", rpc=as_n8n_fails).error["message"] == f"{message} [line 2]"


def test_a_direct_eval_assigns_to_the_variables_of_a_strict_indirect_one():
    assert evaluate("""return (0, eval)('"use strict"; var a; eval("a = 1"); a')""") == 1
