"""Schedule Trigger, and the older Cron and Interval."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from kovan_engine.model import clock
from kovan_engine.node import Call, Node, NodeType, Outputs, Unsupported
from kovan_engine.nodes.triggers import timetable


class TimedTrigger(NodeType):
    is_trigger = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        # Expressions cannot be evaluated here, so rules that hold one are checked when the workflow goes live.
        if not any(marker in str(self.parameters) for marker in ("'=", '"=')):
            try:
                self.rules(self.parameters, "")
            except timetable.InvalidRule as error:
                raise Unsupported(f"{error}.") from None

    def rules(self, parameters: Mapping[str, Any], seed: str) -> list[timetable.Rule]:
        """`parameters` are this node's, evaluated."""
        raise NotImplementedError

    def item_at(self, moment: datetime) -> dict[str, Any]:
        return {}

    async def run(self, call: Call) -> Outputs:
        if call.mode != "trigger" and call.fields == [{}]:
            return [[{"json": self.item_at(datetime.fromtimestamp(clock.now(), ZoneInfo(call.timezone)))}]]
        return [call.items]


class ScheduleTrigger(TimedTrigger):
    versions = (1, 1.1, 1.2, 1.3, 1.4)
    known = ("rule", "notice", "misfirePolicy", "misfireGraceSeconds", "skipDurableScheduler")
    rules = staticmethod(timetable.schedule_rules)
    item_at = staticmethod(timetable.describe_moment)


class Cron(TimedTrigger):
    known = ("triggerTimes", "notice")
    rules = staticmethod(timetable.cron_rules)


class Interval(TimedTrigger):
    known = ("interval", "unit", "notice")
    rules = staticmethod(timetable.interval_rules)
