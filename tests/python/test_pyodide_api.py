"""The names that Python Code nodes had in n8n 1.x."""

import pytest

from kovan_common.view.errors import ViewError
from kovan_sandboxes.python.pyodide.dates import date_time_class


def _run(items, source):
    return [{"data": {"main": [items]}, "source": [source and {"previousNode": source}]}]


def execution(**workflow):
    """Customers -> Orders -> Code. The first two orders are of one customer."""
    customers = [{"json": {"name": "Ana"}}, {"json": {"name": "Bo"}}]
    orders = [{"json": {"id": n, "tags": ["a"]}, "pairedItem": {"item": n // 2}} for n in range(3)]
    orders[0]["binary"] = {"file": {"data": "aGk=", "fileName": "a.txt"}}
    nodes = [{"name": name, "parameters": {"of": name}} for name in ("Customers", "Orders", "Code", "Idle")]
    links = {
        one: {"main": [[{"node": other, "type": "main", "index": 0}]]}
        for one, other in [("Customers", "Orders"), ("Orders", "Code")]
    }
    return {
        "workflow": {"id": "w1", "name": "Shop", "active": False, "nodes": nodes, "connections": links} | workflow,
        "node": nodes[2],
        "activeNodeName": "Code",
        "mode": "manual",
        "runIndex": 0,
        "inputData": {"main": [orders]},
        "connectionInputSource": {"main": [{"previousNode": "Orders"}]},
        "additionalData": {"executionId": "7", "variables": {"rate": "2"}},
        "runExecutionData": {
            "resultData": {"runData": {"Customers": _run(customers, None), "Orders": _run(orders, "Customers")}}
        },
    }


@pytest.fixture
def old(python):
    return lambda code, workflow=None, **options: python(code, execution=execution(**workflow or {}), **options)


def rows(outcome):
    return [item["json"] for item in outcome.result]


async def test_the_old_default_code_of_both_modes_runs(old):
    everything = await old("for item in _input.all():\n  item.json.myNewField = 1\nreturn _input.all()")
    each = await old("_input.item.json.myNewField = 1\nreturn _input.item", per_item=True)
    assert rows(everything) == rows(each) == [{"id": n, "tags": ["a"], "myNewField": 1} for n in range(3)]


async def test_each_name_gives_its_value(old):
    expected = {
        "_json.id, _input.last().json['id'], _input.all().length, _input.first().json.tags.to_py()": [0, 2, 3, ["a"]],
        "_binary.file, _input.params.of, _parameter.of": [{"fileName": "a.txt"}, "Orders", "Code"],
        "_('Customers').last().json.name, len(_('Customers').all()), _().first().json.id": ["Bo", 2, 0],
        "_('Customers').itemMatching(2).json.name, _('Idle').isExecuted": ["Bo", False],
        "_node['Customers'].json.name, _item(1)['$node']['Customers'].json.name": ["Ana", "Bo"],
        "_items('Customers')[1].json.name, len(_items()), len(_items), items[2].json.id": ["Bo", 3, 3, 2],
        "_prevNode.name, _workflow.name, _execution.id, _execution.mode, _vars.rate": [
            "Orders",
            "Shop",
            "7",
            "test",
            "2",
        ],
        "_runIndex, _itemIndex, _jmespath(_input.all(), '[*].json.id')": [0, 0, [0, 1, 2]],
        "hasattr(_json, 'id'), getattr(_json, 'none', 5), _json.get('id'), 'id' in _json": [True, 5, 0, True],
        "_now.zoneName, _today.hour, _today <= _now": ["America/New_York", 0, True],
    }
    for code, values in expected.items():
        assert (await old(f"return [{code}]")).result == values, code


async def test_a_write_stays_in_its_view_and_its_item(old):
    code = """\
buyer = _('Customers').item.json
buyer.name += '!'
_json.id = 9
return {'n': buyer.name, 'id': item.json.id}
"""
    outcome = await old(code, per_item=True)
    assert rows(outcome) == [{"n": "Ana!", "id": 0}, {"n": "Ana!", "id": 1}, {"n": "Bo!", "id": 2}]
    assert [query[0] for query in outcome.requests] == ["exists", "paired", "paired"]


async def test_code_that_reads_only_its_input_asks_for_nothing(old):
    assert (await old("return [_json.id, _input.all()]")).requests == []


async def test_static_and_custom_data_are_sent_only_when_changed(old):
    stored = {"staticData": {"global": {"runs": 1}}}
    read = await old("return [_getWorkflowStaticData('global').runs, _getWorkflowStaticData('node')]", stored)
    assert read.data == {"result": [1, {}]}
    code = """\
_getWorkflowStaticData('node').seen = True
_execution.customData.set('k', 5)
return _execution.customData.get('k')
"""
    assert (await old(code, stored)).data == {
        "result": "5",
        "customData": {"k": "5"},
        "staticData": {"global": {"runs": 1}, "node:Code": {"seen": True}},
    }


async def test_helpers_are_awaited_and_bytes_cross_as_buffers(old):
    def helpers(name, arguments):
        if name == "helpers.httpRequest":
            raise ViewError(f"No answer from {arguments[0]['url']}")
        return {"type": "Buffer", "data": arguments[0]["data"][::-1]}

    assert (await old("return (await helpers.prepareBinaryData(b'ab')).decode()", helpers=helpers)).result == "ba"
    assert (await old("await helpers.httpRequest(url='x')", helpers=helpers)).error["message"] == "No answer from x"


async def test_what_is_missing_fails_by_name(old):
    failures = {
        "_('Nobody')": "Referenced node doesn't exist",
        "_('Idle').first()": "Node 'Idle' hasn't been executed",
        "_env.HOME": "access to env vars denied",
        "_json.nothing": "no attribute 'nothing'",
        "_now.toRelative()": "Luxon's DateTime.toRelative is not available in Python",
        "_now.toFormat('ZZZZ')": "format token ZZZZ is not available",
        "Duration": "Luxon's Duration is not available",
        "helpers.getSSHClient": "helpers.getSSHClient is not available",
    }
    for code, message in failures.items():
        assert message in (await old(f"return {code}")).error["message"], code


def test_dates_give_luxons_results():
    night = date_time_class("Europe/Berlin").fromISO("2024-03-30T02:30:00.250")
    found = [
        night.plus({"days": 1}), night.plus({"hours": 24}), night.plus({"days": 1.5}), night.minus({"months": 1}),
        night.startOf("week"), night.endOf("month"), night.startOf("quarter"), night.set({"month": 2}), night.toUTC(),
        night.plus({"months": 7, "days": -3}), night.setZone("Asia/Kolkata").toISOTime(), night.toMillis(),
        night.toFormat("EEE d MMM yy, h:mm a ZZ 'at' W/o DDD yyyy-MM-ddTHH"),
    ]  # fmt: skip
    assert list(map(str, found)) == [
        "2024-03-31T03:30:00.250+02:00",
        "2024-03-31T03:30:00.250+02:00",
        "2024-03-31T15:30:00.250+02:00",
        "2024-02-29T02:30:00.250+01:00",
        "2024-03-25T00:00:00.000+01:00",
        "2024-03-31T23:59:59.999+02:00",
        "2024-01-01T00:00:00.000+01:00",
        "2024-02-29T02:30:00.250+01:00",
        "2024-03-30T01:30:00.250Z",
        "2024-10-27T02:30:00.250+01:00",
        "07:00:00.250+05:30",
        "1711762200250",
        "Sat 30 Mar 24, 2:30 AM +01:00 at 13/90 March 30, 2024 2024-03-3002:3002",
    ]


def test_dates_are_read_and_compared_as_luxon_does():
    dates = date_time_class("Europe/Berlin")
    start, end = dates.local(2024, 1, 31, 23, 30), dates.fromFormat("31 march 24 3:00 PM", "d MMMM yy h:mm a")
    assert end.toRFC2822() == "Sun, 31 Mar 2024 15:00:00 +0200"
    assert end.diff(start, ["months", "days", "hours"]).toObject() == {"months": 1, "days": 30, "hours": 14.5}
    assert start.diff(start.plus(hours=36), "days").days == -1.5
    assert end.diff(start).as_("hours") == 1430.5
    assert start.hasSame(dates.utc(2024, 1, 31), "day")
    assert dates.fromFormat("2024-01-01 10:00 +0530", "yyyy-MM-dd HH:mm ZZZ").toISO() == "2024-01-01T05:30:00.000+01:00"


def test_an_invalid_date_says_so_and_cannot_be_used():
    dates = date_time_class("UTC")
    for invalid in (dates.fromISO("2024-01-01 10:00"), dates.fromFormat("31/02/2024", "dd/MM/yyyy"), dates.utc(1, 13)):
        assert not invalid.isValid
        with pytest.raises(ValueError, match="Invalid DateTime"):
            invalid.toISO()
    with pytest.raises(NotImplementedError, match="2024-03"):
        dates.fromISO("2024-03")
