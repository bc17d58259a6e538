from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.live import schedules
from kovan_engine.nodes.triggers.timetable import (
    InvalidRule,
    cron_rules,
    describe_moment,
    interval_rules,
    schedule_rules,
)
from kovan_engine.workflow import Workflow
from tests.support.served_workflows import chain, node

BERLIN = ZoneInfo("Europe/Berlin")


def schedule(**interval):
    return schedule_rules({"rule": {"interval": [interval]}}, "seed")[0]


def ticks(rule, start, count):
    """Minutes and offsets of the next ticks; the second is the seed's choice."""
    after, last, found = int(datetime.fromisoformat(start).timestamp()), None, []
    for _ in range(count):
        after = last = rule.next_tick(after, last, BERLIN)
        found.append(datetime.fromtimestamp(after, BERLIN).strftime("%m-%d %H:%M%z")[:-2])
    return found


def test_a_daily_time_that_spring_skips_fires_when_the_gap_ends():
    rule = schedule(triggerAtHour=2, triggerAtMinute=30)
    assert ticks(rule, "2026-03-28T00:00+01", 3) == ["03-28 02:30+01", "03-29 03:00+02", "03-30 02:30+02"]


def test_a_daily_time_that_autumn_repeats_fires_once():
    rule = schedule(triggerAtHour=2, triggerAtMinute=30)
    assert ticks(rule, "2026-10-25T00:00+02", 2) == ["10-25 02:30+02", "10-26 02:30+01"]
    assert ticks(rule, "2026-10-25T02:10+01", 1) == ["10-26 02:30+01"]


def test_an_hourly_rule_follows_real_time():
    rule = schedule(field="hours", triggerAtMinute=15)
    assert ticks(rule, "2026-10-25T02:00+02", 3) == ["10-25 02:15+02", "10-25 02:15+01", "10-25 03:15+01"]
    assert ticks(rule, "2026-03-29T01:00+01", 2) == ["03-29 01:15+01", "03-29 03:15+02"]


@pytest.mark.parametrize(
    ("interval", "expected"),
    [
        ({"field": "minutes", "minutesInterval": 50}, ["12-30 00:00+01", "12-30 00:50+01", "12-30 01:40+01"]),
        ({"field": "hours", "hoursInterval": 18}, ["12-30 00:00+01", "12-30 18:00+01", "12-31 12:00+01"]),
        ({"daysInterval": 3}, ["12-30 00:00+01", "01-02 00:00+01", "01-05 00:00+01"]),
        (
            {"field": "weeks", "weeksInterval": 2, "triggerAtDay": [1, 5]},
            ["01-01 00:00+01", "01-11 00:00+01", "01-15 00:00+01"],
        ),
        ({"field": "months", "monthsInterval": 5}, ["01-01 00:00+01", "06-01 00:00+02", "11-01 00:00+01"]),
        (
            {"field": "cronExpression", "expression": "0 9 * * mon-fri"},
            ["12-30 09:00+01", "12-31 09:00+01", "01-01 09:00+01"],
        ),
    ],
)
def test_strides_stay_even_over_the_turn_of_a_year(interval, expected):
    assert ticks(schedule(**interval), "2026-12-29T23:59:59+01", 3) == expected


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 9 1/1 * 1-5", ["01-01", "01-04", "01-05"]),
        ("0 9 1 * 0-6", ["01-01", "02-01", "03-01"]),
        ("0 9 1 * 1-7", ["01-01", "02-01", "03-01"]),
        ("0 9 */10 * mon", ["01-01", "01-04", "01-11"]),
        ("0 9 4 * */6", ["01-02", "01-03", "01-04"]),
    ],
)
def test_a_day_field_restricts_only_if_it_leaves_a_day_out(expression, days):
    rule = schedule(field="cronExpression", expression=expression)
    assert [tick[:5] for tick in ticks(rule, "2027-01-01T00:00+01", 3)] == days


@pytest.mark.parametrize(
    ("unit", "stride", "number", "signature", "expected"),
    [
        ("days", 14, 1, "days:14", "01-15 00:00"),
        ("days", 14, 360, None, "01-09 00:00"),
        ("days", 14, 1, "days:5", "01-03 00:00"),
        ("days", 14, None, "days:14", "01-03 00:00"),
        ("hours", 18, 23, "hours:18", "01-02 17:00"),
        ("weeks", 3, 52, "weeks:3", "01-10 00:00"),
        ("months", 5, 2026 * 12 + 10, "months:5", "04-01 00:00"),
        ("minutes", 50, 29_981_450, "minutes:50", "01-02 12:40"),
    ],
)
def test_a_stride_goes_on_from_the_last_tick_in_n8n(monkeypatch, unit, stride, number, signature, expected):
    now = int(datetime(2027, 1, 2, 12, tzinfo=BERLIN).timestamp())
    monkeypatch.setattr(schedules.time, "time", lambda: now)
    parameters = {"rule": {"interval": [{}, {"field": unit, f"{unit}Interval": stride}]}}
    state = {"recurrenceRules": [None, number], "recurrenceRuleSignatures": [None, signature]}
    export = chain("w", node("scheduleTrigger", "T", **parameters)) | {"staticData": {"node:T": state}}
    deployed = Deployed.of("default", "w", Workflow.parse(export))
    second = schedules.schedules_of(deployed, deployed.workflow.types["T"], parameters, BERLIN.key)[1]
    assert f"{datetime.fromtimestamp(second.next_tick(None, now, now), BERLIN):%m-%d %H:%M}" == expected


def test_a_stride_of_decades_is_not_walked_minute_by_minute():
    rule, last = schedule(field="minutes", minutesInterval=50_000_000), 1_800_000_000
    assert rule.next_tick(last + 60, last, BERLIN) // 60 == last // 60 + 50_000_000


def test_the_older_nodes_keep_their_defaults():
    [daily] = cron_rules({"triggerTimes": {"item": [{}]}}, "seed")
    assert ticks(daily, "2026-07-01T00:00+02", 1) == ["07-01 14:00+02"]
    [period] = interval_rules({"interval": 2, "unit": "hours"}, "seed")
    assert ticks(period, "2026-03-29T00:30+01", 2) == ["03-29 01:00+01", "03-29 04:00+02"]


@pytest.mark.parametrize(
    "interval", [{"field": "cronExpression", "expression": "61 * * * *"}, {"daysInterval": 0}, {"daysInterval": 10**7}]
)
def test_an_impossible_rule_is_refused(interval):
    with pytest.raises(InvalidRule):
        schedule(**interval)


def test_the_item_is_spelled_as_n8n_spells_it():
    item = describe_moment(datetime(2026, 3, 22, 0, 5, 9, tzinfo=BERLIN))
    assert item["timestamp"] == "2026-03-22T00:05:09.000+01:00"
    assert item["Readable date"] == "March 22nd 2026, 12:05:09 am"
    assert item["Timezone"] == "Europe/Berlin (UTC+01:00)"
