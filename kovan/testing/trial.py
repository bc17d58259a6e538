"""Runs one test: builds its workflow, starts it as production would, and compares."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from kovan.stand_ins import StandIn
from kovan.testing.cases import Case
from kovan.testing.coverage import Coverage
from kovan.testing.expectations import Failure, Observed
from kovan.testing.offline import MADE_UP, MadeUpCredentials, MockedHttp
from kovan.testing.pins import Pinned
from kovan.testing.subjects import Subject, Subjects
from kovan.webhook_caller import WebhookCaller, caller_of, described
from kovan.workflows import usual_trigger
from kovan_common.tasks.requester import Requester
from kovan_engine.errors import NodeError, WorkflowRefused
from kovan_engine.execution.loop import execute_through_waits
from kovan_engine.model import clock
from kovan_engine.model.items import Items
from kovan_engine.model.run import Run
from kovan_engine.node import Node, truthy
from kovan_engine.node.services import Services, UnstoredChildren
from kovan_engine.nodes import TYPES
from kovan_engine.nodes.triggers.replies import reply_with
from kovan_engine.nodes.triggers.webhook import Webhook
from kovan_engine.workflow import MANUAL_TRIGGERS, Workflow

MOST_NODE_RUNS = 100_000  # waits take no time, so a loop that polls a mock for ever would soon fill the memory
_FORM_TRIGGER = "n8n-nodes-base.formTrigger"
_MODES = {
    **dict.fromkeys(MANUAL_TRIGGERS, "manual"),
    "n8n-nodes-base.webhook": "webhook",
    _FORM_TRIGGER: "webhook",
    "n8n-nodes-base.executeWorkflowTrigger": "integrated",
    "n8n-nodes-base.errorTrigger": "error",
}
_FORM_ENDING = {"resume": "form"}  # it asks nothing, and waits only for the browser to fetch it
_EMPTY_CALL: dict[str, Any] = {"headers": {}, "params": {}, "query": {}, "body": {}}


class Trial(UnstoredChildren[Workflow]):
    """It is also the host that finds the test's sub-workflows, which run with the same mocks and clock."""

    def __init__(self, case: Case, subjects: Subjects, requester: Requester, timezone: str) -> None:
        """Raises `InvalidTest` if the test and its workflow do not fit together."""
        super().__init__()
        self._case, self._subjects = case, subjects
        self._subject = subject = subjects.named(case.workflow, case.folder)
        is_by_id = not case.workflow.text().lower().endswith(".json")
        self._folder = case.folder or (case.place.file if is_by_id else subject.file).parent
        self._pins = (subject.export_pins(case.place) if case.uses_export_pins else {}) | case.pins
        watched = {name: set(_keys_in(place.value)) for name, place in case.expect.parameters.items()}
        self._workflow = subject.pinned(self._pins, watched, case.timezone)
        self._check_names()
        self._children = dict(self._pinned_children())
        self._clock = clock.StoppedClock(round(time.time(), 3) if case.clock is None else case.clock)
        self._http = MockedHttp(case.mocks)
        # Built from nothing, and not from the settings, so that no service can reach the user's store or secrets.
        self._services = Services(
            requester=requester,
            http=self._http,
            credentials=MadeUpCredentials(case.credentials),
            children=self,
            timezone=case.timezone or timezone,
            variables=case.variables,
            environment=case.environment,
            max_node_runs=MOST_NODE_RUNS,
        )
        self._resumes = Counter[str]()
        self._runs: list[tuple[Subject, Run]] = []
        self.seen = Observed(run=self._new_run(), requests=self._http.sent)

    async def failures(self, coverage: Coverage) -> list[Failure]:
        case, seen, started = self._case, self.seen, self._clock.now()
        self._runs.append((self._subject, seen.run))
        try:
            with clock.using(self._clock):
                async with asyncio.timeout(case.timeout_s):
                    await self._execute()
        except TimeoutError:
            remedy = "Look for a loop with no exit, or raise `timeout`."
            return [Failure(case.place, f"The test was stopped after {case.timeout_s:g} s. {remedy}")]
        finally:
            for subject, run in self._runs:
                coverage.add(subject, run)
        seen.waited_s = round(self._clock.now() - started, 3)
        seen.parameters = {
            name: each.evaluated for name, each in self._workflow.types.items() if isinstance(each, Pinned)
        }
        # What the test lacks comes alone, since the differences would only be its results.
        return list(self._lacks()) or [*case.expect.failures(seen), *self._unused_mocks(), *self._offline_hint()]

    async def find(self, workflow_id: str) -> Workflow:
        if workflow_id not in self._children:
            self._children[workflow_id] = await asyncio.to_thread(self._child, workflow_id)
        return self._children[workflow_id][1]

    def started(self, workflow: Workflow, run: Run) -> None:
        self._runs += [(subject, run) for subject, each in self._children.values() if each is workflow]

    def _child(self, workflow_id: str) -> tuple[Subject, Workflow]:
        is_itself = workflow_id == self._workflow.id
        subject = self._subject if is_itself else self._subjects.with_id(self._folder, workflow_id)
        pins = self._case.sub_workflows.get(workflow_id, self._pins if is_itself else {})
        return subject, subject.pinned(pins, {}, None)

    def _pinned_children(self) -> Iterator[tuple[str, tuple[Subject, Workflow]]]:
        for workflow_id in self._case.sub_workflows:
            try:
                yield workflow_id, self._child(workflow_id)
            except (NodeError, WorkflowRefused) as error:
                raise self._case.place.invalid(
                    f"{error} `subWorkflows` takes the ids of exports in {self._folder}."
                ) from None

    def _check_names(self) -> None:
        case = self._case
        for name, place in (*case.expect.named_nodes(), *((name, pin.place) for name, pin in case.resume.items())):
            self._subject.check_node(name, place)
        for name, place in case.expect.parameters.items():
            if name not in self._pins:
                raise place.invalid(f"Only a pinned node's parameters can be expected. Pin {name!r}.")

    def _trigger(self) -> str:
        case, types = self._case, self._workflow.types
        if case.trigger:
            return self._subject.check_node(case.trigger.text(), case.trigger)
        if case.input is None and (pinned := [name for name in self._pins if types[name].is_trigger]):
            return pinned[0]
        try:
            return usual_trigger(self._workflow, has_input=case.input is not None or case.expect.has_response)
        except WorkflowRefused:
            raise case.place.invalid(
                "The workflow has no enabled trigger. Name its first node with `trigger:`."
            ) from None

    def _new_run(self) -> Run:
        case, workflow, name = self._case, self._workflow, self._trigger()
        real, items, output = self._subject.unpinned.types[name], case.input, 0
        zone = workflow.timezone or self._services.timezone
        if real.is_trigger:
            is_pinned = items is None and name in self._pins
            if is_pinned:
                if self._pins[name].runs[0].error is not None:
                    raise self._pins[name].place.invalid(
                        f"The trigger {name!r} cannot be pinned to an error, since nothing would run. Give it items."
                    )
                outputs = self._pins[name].runs[0].outputs
                output, items = next(((at, given) for at, given in enumerate(outputs) if given), (0, []))
            # A package's trigger would listen or poll, so it only hands on what the test gives.
            runs_itself = isinstance(real, Webhook) or (real.node.type in TYPES and not is_pinned)
            workflow.types[name] = real if runs_itself else StandIn(real.node, self._subject.checked, is_trigger=True)
        if isinstance(real, Webhook):
            items = _as_calls(items or [{"json": {}}])
        elif case.expect.has_response:
            raise case.expect.place.invalid(f"The trigger {name!r} is no Webhook, so there is no response to expect.")
        elif items is None and (item_at := getattr(real, "item_at", None)):
            items = [{"json": item_at(datetime.fromtimestamp(self._clock.now(), ZoneInfo(zone)))}]
        elif real.node.type == _FORM_TRIGGER:
            with clock.using(self._clock):
                items = _as_submissions(items or [{"json": {}}], real.node, zone)
        mode = _MODES.get(real.node.type, "trigger" if real.is_trigger else "manual")
        run = Run.start(workflow, items, node=name, output=output, mode=mode, resume_token=MADE_UP)
        run.static_data = run.static_data if case.static_data is None else case.static_data
        return run

    async def _execute(self) -> None:
        run = self.seen.run
        caller = caller_of(self._workflow, run.stack[-1].node, self._services)

        async def on_stop(_: Run) -> None:
            if caller:
                await caller.note_stop(run)
                self.seen.response = caller.response
            await self._end_wait(run)

        if caller and not await self._is_wanted(caller, run):
            run.stop("success")
            self.seen.response = described(reply_with({"message": "Webhook call received"}))
        else:
            await execute_through_waits(self._workflow, run, self._services, None, on_stop)

    async def _is_wanted(self, caller: WebhookCaller, run: Run) -> bool:
        """By the Webhook node's "Only Run If". As on a server, a condition that fails lets the call through."""
        entry = run.stack[-1]
        if not ((condition := caller.webhook.condition) and entry.items):
            return True
        try:
            return truthy((await caller.evaluate(condition, run, entry.items[0]))["holds"])
        except NodeError:
            return True

    async def _end_wait(self, run: Run) -> None:
        """A wait for a call gets the test's. If there is none, its time limit passes."""
        if not (waits := run.suspension) or waits.webhook is None:
            return
        if calls := self._case.resume.get(waits.node):
            given = calls.runs[min(self._resumes[waits.node], len(calls.runs) - 1)].outputs
            self._resumes[waits.node] += 1
            is_webhook = self._workflow.nodes[waits.node].parameters.get("resume") == "webhook"
            items = given[0] if given else []
            run.resume(_as_calls(items) if is_webhook else items)
        elif waits.webhook == _FORM_ENDING:
            run.resume()
        elif waits.until is not None and self._case.expect.status != "waiting":
            await clock.sleep(waits.until - clock.now())
            run.resume()

    def _lacks(self) -> Iterator[Failure]:
        """These fail the test even if the workflow has caught the error, or the test expects one."""
        place = self._case.place
        for sent in {str(each): each for each in self._http.unmocked[:10]}.values():
            near = next((mock for mock in self._case.mocks if mock.fits_line(sent)), None)
            remedy = f"Add one under `http`: `- request: {sent.method} {sent.url}`, with its `reply`."
            if near:
                remedy = f"The one at {near.place.where} differs in {near.mismatch(sent)}"
            yield Failure(place, f"No mock answers {sent}\n{remedy}")
        unpinned = {
            (subject, name): built.why
            for subject, run in self._runs
            for name, node_run in run.node_runs
            if isinstance(built := subject.unpinned.types[name], StandIn) and built.has_failed_in(node_run)
        }
        for (subject, name), why in unpinned.items():
            key = "pins" if subject is self._subject else f"subWorkflows.{subject.unpinned.id}.pins"
            yield Failure(place, f"Node {name!r} needs a pin: give its items under `{key}`.\nIt cannot run: {why}")

    def _offline_hint(self) -> Iterator[Failure]:
        """A package's library words a refused connection in its own way, which does not say that the test is why."""
        error = self.seen.run.error or {}
        node = self._workflow.nodes.get(error.get("node", {}).get("name"))
        is_unexpected = node and node.type not in TYPES and self._case.expect.status != "error"
        if is_unexpected and re.search("connection|fetch failed", error["message"], re.IGNORECASE):
            yield Failure(
                self._case.place, "A test is offline, and mocks answer no library's own connection. Pin the node."
            )

    def _unused_mocks(self) -> Iterator[Failure]:
        for mock in self._case.mocks:
            if not (mock.is_shared or self._http.uses[mock]) and self.seen.run.status == self._case.expect.status:
                yield Failure(mock.place, f"No request used the mock {mock.line}. Remove it, or move it to `defaults`.")


def _as_calls(items: Items) -> Items:
    """Items of a Webhook or Wait node always have these fields, and headers in lower case."""
    calls = []
    for item in items:
        fields = _EMPTY_CALL | item["json"]
        if isinstance(fields["headers"], dict):
            fields["headers"] = {name.lower(): value for name, value in fields["headers"].items()}
        calls.append(item | {"json": fields})
    return calls


def _as_submissions(items: Items, trigger: Node, zone: str) -> Items:
    """With the fields that every item of a Form Trigger has, unless the test gives them."""
    from kovan_engine.nodes.forms.answers import submission_facts  # it loads much that other tests do not need
    from kovan_engine.nodes.forms.page import zone_of

    facts = submission_facts(zone_of(zone, trigger.parameters.get("options") or {}, trigger.type_version))
    return [item | {"json": item["json"] | {key: item["json"].get(key, facts[key]) for key in facts}} for item in items]


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        yield from value if isinstance(value, dict) else ()
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _keys_in(inner)
