import json

import pytest

from kovan_common import json_text
from kovan_common.view.custom_data import set_custom_data
from kovan_common.view.errors import DeadEnd, ViewError
from kovan_common.view.needs import first_request
from kovan_common.view.queries import TaskView
from kovan_common.view.settings import Chunk, Settings
from kovan_sandboxes.protocol.frames import Fetched
from kovan_sandboxes.task_data.fetching import FetchingView
from kovan_sandboxes.task_data.response_head import read_head


def run_of(pairings, *senders):
    items = [{"json": {"n": index}, "pairedItem": paired} for index, paired in enumerate(pairings)]
    sources = [{"previousNode": sender} if isinstance(sender, str) else sender for sender in senders]
    return {"source": sources, "data": {"main": [items]}}


def execution(links, runs, previous):
    connections = {}
    for sender, receiver in links:
        connections.setdefault(sender, {"main": [[]]})["main"][0].append({"node": receiver, "index": 0})
    nodes = [{"name": name, "parameters": {}} for name in {name for link in links for name in link}]
    return {
        "workflow": {"id": "w", "nodes": nodes, "connections": connections},
        "inputData": runs[previous][-1]["data"],
        "connectionInputSource": {"main": [{"previousNode": previous, "previousNodeRun": len(runs[previous]) - 1}]},
        "runExecutionData": {"resultData": {"runData": runs}},
        "node": {"name": "Code"},
        "activeNodeName": "Code",
        "additionalData": {"executionId": "1"},
        "mode": "manual",
        "runIndex": 0,
    }


def chain(second):
    runs = {"Side": [run_of([0])], "A": [run_of([0, 0, 0])], "B": [run_of(second, "A")]}
    return execution([("Side", "A"), ("A", "B"), ("B", "Code")], runs, "B")


def numbers(found):
    return [item.message if isinstance(item, ViewError) else item["json"]["n"] for item in found]


def test_pairing_takes_numbers_objects_and_lists_that_agree():
    assert numbers(TaskView(chain([2, {"item": 0}, [1, {"item": 1}, 9]])).paired("A", 0, 3)) == [2, 0, 1]


def test_branches_that_end_at_different_items_are_an_error():
    assert numbers(TaskView(chain([[0, 1]])).paired("A", 0, 1)) == ["Multiple matches found"]


@pytest.mark.parametrize("bad", [None, -1, "x", {"item": 0, "sourceOverwrite": 3}, [[0]]])
def test_pairing_written_badly_by_user_code_fails_by_name(bad):
    assert "Cannot find the paired item of 'A'" in numbers(TaskView(chain([bad])).paired("A", 0, 1))[0]


def test_a_trail_that_ends_elsewhere_is_a_dead_end():
    assert type(TaskView(chain([{"item": 0, "input": 4}])).paired("A", 0, 1)[0]) is DeadEnd


def test_pairing_that_runs_in_a_circle_ends():
    itself = {"item": 0, "sourceOverwrite": {"previousNode": "B"}}
    for pairing in (itself, [itself, itself]):
        assert "Cannot find" in numbers(TaskView(chain([pairing])).paired("A", 0, 1))[0]


def test_pairing_reaches_through_thousands_of_passes_that_fork():
    passes = [run_of([[0, 0]], {"previousNode": "Loop", "previousNodeRun": number}) for number in range(5000)]
    runs = {"A": [run_of([0, 0])], "Loop": [run_of([1], "A"), *passes]}
    data = execution([("A", "Loop"), ("Loop", "Loop"), ("Loop", "Code")], runs, "Loop")
    assert numbers(TaskView(data).paired("A", 0, 1)) == [1]


@pytest.mark.parametrize("query", [[], ["_runs", "A"], ["all"], ["all", ["A"]], ["at", "A", "x", None, 0], None])
def test_a_malformed_query_is_refused(query):
    with pytest.raises(ViewError):
        TaskView(chain([0])).answer(query)


def fetching_view(data, code, chunk=None):
    requests = []

    def fetch(params):
        wanted = json.loads(params)
        requests.append(wanted["dataOfNodes"])
        names = wanted["dataOfNodes"] + ["B"] * wanted["prevNode"]
        runs = {name: data["runExecutionData"]["resultData"]["runData"][name] for name in names}
        items = data["inputData"]["main"][0]
        if part := wanted["input"].get("chunk"):
            items = items[part["startIndex"] :][: part["count"]]
        inputs = {"main": [items]} if wanted["input"]["include"] else {}
        return json_text.encode(data | {"inputData": inputs, "runExecutionData": {"resultData": {"runData": runs}}})

    params = first_request(code, chunk is not None, chunk)
    first = Fetched(params, memoryview(fetch(params)))
    return FetchingView(Settings(code, "runOnceForEachItem", chunk=chunk), fetch, first), requests


def test_tracing_fetches_only_the_nodes_on_the_way_in_one_request():
    view, requests = fetching_view(chain([2, 1, 0]), "return $('A').item", Chunk(1, 2))
    answer = json.loads(view.answer(["paired", "A", 1, 2]))
    assert [answer["items"][index]["json"]["n"] for index in answer["refs"]] == [1, 0]
    assert requests == [["A"]]


def test_what_the_scan_missed_is_fetched_once_on_demand():
    view, requests = fetching_view(chain([0, 0]), "return $(name).all()")
    assert [len(json.loads(view.answer(["all", "A"]))) for _ in range(2)] == [3, 3]
    assert len(json.loads(view.answer(["input"]))) == 2
    assert requests == [[], ["A"], []]


def test_code_that_reads_nothing_needs_no_request():
    assert first_request("return [{ text: `${1 + 1}` }]", False, None) is None


def test_custom_data_is_cut_and_capped():
    entries = {}
    for number in range(12):
        set_custom_data(entries, f"k{number}", 5.0, strict=True)
    set_custom_data(entries, "k0", "x" * 600, strict=True)
    set_custom_data(entries, "bad key", "x", strict=False)
    assert (len(entries), entries["k1"], len(entries["k0"])) == (10, "5", 512)
    with pytest.raises(ViewError, match="letters, digits"):
        set_custom_data(entries, "bad key", "x", strict=True)


def test_reading_the_head_finds_the_input_and_settings_of_a_response():
    data = chain([0, 1])
    data["workflow"]["settings"] = {"timezone": "Asia/Tokyo"}
    head = read_head(memoryview(json_text.encode(data)))
    assert json.JSONDecoder().raw_decode(bytes(head.from_input).decode())[0] == data["inputData"]["main"][0]
    assert head.settings == {"timezone": "Asia/Tokyo", "binaryMode": None}


def test_reading_the_head_declines_an_inner_key_and_much_other_data():
    inner, long = chain([0]), chain([0])
    inner["workflow"]["staticData"] = {"a": 1, "inputData": {"main": [[{"json": {}}]]}}
    long["runExecutionData"]["resultData"]["metadata"] = "x" * 100_000
    assert [read_head(memoryview(json_text.encode(data))) for data in (inner, long)] == [None, None]
