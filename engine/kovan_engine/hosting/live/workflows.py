"""Makes the folder's workflows live: stores their versions, routes their webhooks and keeps their schedules."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup

from kovan_common import log
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.live.endpoints import Endpoint, PathTaken, Routes
from kovan_engine.hosting.live.folder import WorkflowFolder, why_held_back
from kovan_engine.hosting.live.package_triggers import PackageTriggers, wanted_trigger
from kovan_engine.hosting.live.schedules import Schedule, Schedules, schedules_of
from kovan_engine.hosting.live.trigger_drivers import WantedTrigger
from kovan_engine.integrations.hooks import hooks_of
from kovan_engine.integrations.package_trigger import PackageTrigger
from kovan_engine.model.run import Run
from kovan_engine.node import Call, Item, Node, Parameters
from kovan_engine.node.services import Services
from kovan_engine.nodes.triggers.http_trigger import Area, HttpTrigger
from kovan_engine.nodes.triggers.timed import TimedTrigger
from kovan_engine.nodes.triggers.timetable import Rule, cron_rules
from kovan_engine.nodes.triggers.webhook import Webhook
from kovan_engine.references import called_workflows, missing_credentials
from kovan_engine.workflow import Workflow

EVALUATION_WAIT_S = 5
LONGEST_ID = 500  # PostgreSQL's index entries are limited, and one refusal would stop every workflow


class _Triggers(NamedTuple):
    endpoints: list[Endpoint]
    schedules: list[Schedule]
    of_packages: list[WantedTrigger]


_Live = dict[tuple[str, str], tuple[str, Deployed]]  # by tenant and id, with the file's name


class _Evaluation:
    """Of one version's triggers, whose parameters may hold expressions."""

    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.done = anyio.Event()
        self.triggers: _Triggers | None = None
        self.problem = "The expressions in its triggers have not given a result yet."


class LiveWorkflows:
    """A workflow that is held back is here too, with no triggers, so that others can call it."""

    def __init__(
        self, folder: WorkflowFolder, tenants: Collection[str], urls: Mapping[Area, str], core: Core, tasks: TaskGroup
    ) -> None:
        self._folder = folder
        self._tenants = tenants
        self._urls = urls
        self._core = core
        self._tasks = tasks
        self._triggers: dict[str, _Triggers] = {}  # by version
        self._evaluations: dict[str, _Evaluation] = {}  # by version
        self._stale = True
        self.routes = Routes(tenants)
        self.workflows: _Live = {}
        self.problems: dict[str, list[str]] = {}  # by file

    async def reload(self, schedules: Schedules, package_triggers: PackageTriggers) -> None:
        if self._folder.refresh(await anyio.to_thread.run_sync(self._folder.scan)):
            self._stale = True
            await self._evaluate_triggers()
        if not self._stale:
            return
        self._stale = False
        routes, live, triggers, problems = self._arrange()
        try:
            await self._core.store.workflows.publish([deployed.stored for _, deployed in live.values()])
        except Exception:
            self._stale = True
            raise
        arrived = [each for each in live.values() if each[1].stored.version not in self._triggers]
        self._report(live, problems)
        for _, deployed in live.values():
            self._core.catalog.remember(deployed)
        schedules.replace(schedule for own in triggers.values() for schedule in own.schedules)
        files = ((name, triggers[deployed.stored.version]) for name, deployed in live.values())
        package_triggers.replace(((name, each) for name, own in files for each in own.of_packages), problems)
        self.routes, self.workflows, self.problems, self._triggers = routes, live, problems, triggers
        self._core.tally.workflows = sum(not why_held_back(each.workflow.export) for _, each in live.values())
        self._core.tally.bad_files = len(problems)
        for name, deployed in arrived:
            for message in self.missing_for(deployed):
                log.warning("workflow_incomplete", message=message, file=name, workflow=deployed.stored.workflow_id)

    def endpoints_of(self, deployed: Deployed) -> list[Endpoint]:
        return self._triggers[deployed.stored.version].endpoints

    def missing_for(self, deployed: Deployed) -> list[str]:
        """A sentence for each credential or other workflow that it names, and that its tenant lacks."""
        tenant, workflow = deployed.stored.tenant, deployed.workflow
        absent = (each for each in called_workflows(workflow) if (tenant, each.id) not in self.workflows)
        credentials = self._core.services_of(tenant).credentials
        return [*missing_credentials(workflow, credentials), *(each.if_missing for each in absent)]

    async def _evaluate_triggers(self) -> None:
        """A slow evaluation is left to finish by itself, so that it holds up no other file."""
        earlier = self._evaluations
        versions = {each.stored.version: each for file in self._folder.files.values() for each in file.workflows}
        self._evaluations = {}
        for version, deployed in versions.items():
            evaluation = earlier.get(version)
            if not evaluation or (evaluation.done.is_set() and not evaluation.triggers):
                self._tasks.start_soon(self._evaluate, deployed, evaluation := _Evaluation())
            self._evaluations[version] = evaluation
        for version in earlier.keys() - versions.keys():
            earlier[version].scope.cancel()
        with anyio.move_on_after(EVALUATION_WAIT_S):
            for version in versions.keys() - earlier.keys():
                await self._evaluations[version].done.wait()

    async def _evaluate(self, deployed: Deployed, evaluation: _Evaluation) -> None:
        with evaluation.scope:
            try:
                evaluation.triggers = await self._triggers_of(deployed)
            except Exception as error:  # an expression can put any value in a trigger's parameters
                evaluation.problem = str(error)
        evaluation.done.set()
        self._stale = True

    def _arrange(self) -> tuple[Routes, _Live, dict[str, _Triggers], dict[str, list[str]]]:
        routes, live, triggers = Routes(self._tenants), _Live(), dict[str, _Triggers]()
        problems = {name: list(file.problems) for name, file in self._folder.files.items()}

        def admit(name: str, deployed: Deployed) -> None:
            stored = deployed.stored
            if len(stored.workflow_id) > LONGEST_ID:
                raise ValueError(f"The workflow's `id` has more than {LONGEST_ID} characters. Shorten it.")
            if other := live.get(_key(deployed)):
                raise PathTaken(f"{other[0]} has the id {stored.workflow_id!r} too. Change or remove `id`.")
            if not (own := self._triggers.get(stored.version) or self._evaluations[stored.version].triggers):
                raise ValueError(self._evaluations[stored.version].problem)
            routes.add(own.endpoints)
            live[_key(deployed)], triggers[stored.version] = (name, deployed), own

        def predecessor(name: str, deployed: Deployed) -> Deployed | None:
            file, earlier = self.workflows.get(_key(deployed), (None, None))
            return earlier if file == name else None

        def rank(name: str, deployed: Deployed) -> tuple[bool, ...]:
            """What is live goes first, then edits of it, so that nothing takes a path or an id that is in use."""
            is_new = deployed.stored.version not in self._triggers
            return bool(why_held_back(deployed.workflow.export)), is_new, not predecessor(name, deployed)

        wanted = [(name, deployed) for name, file in self._folder.files.items() for deployed in file.workflows]
        wanted.sort(key=lambda each: rank(*each))
        for name, deployed in wanted:
            try:
                admit(name, deployed)
            except (PathTaken, ValueError) as error:
                problems[name].append(str(error))
                with suppress(PathTaken):
                    if not why_held_back(deployed.workflow.export) and (earlier := predecessor(name, deployed)):
                        admit(name, earlier)
        return routes, live, triggers, {name: found for name, found in problems.items() if found}

    async def _triggers_of(self, deployed: Deployed) -> _Triggers:
        workflow, services = deployed.workflow, self._core.services_of(deployed.stored.tenant)
        endpoints: list[Endpoint] = []
        schedules: list[Schedule] = []
        found = _Triggers(endpoints, schedules, [])
        if why_held_back(workflow.export):
            return found
        for built in (each for each in workflow.types.values() if not each.node.disabled):
            if isinstance(built, Webhook):
                listening = await evaluate_outside(built.listening, workflow, built.node, services)
                endpoints.append(Endpoint.of_webhook(deployed, built, listening, self._urls["webhook"]))
            elif isinstance(built, HttpTrigger):
                listening = await evaluate_outside(built.listening, workflow, built.node, services)
                addresses = built.addresses(listening, deployed.stored.workflow_id)
                endpoints += [Endpoint.of_trigger(deployed, built, each, self._urls[each.area]) for each in addresses]
            elif isinstance(built, TimedTrigger):
                parameters = await evaluate_outside(built.compiled, workflow, built.node, services)
                schedules += schedules_of(deployed, built, parameters, services.timezone)
            elif isinstance(built, PackageTrigger):
                await self._add_package_trigger(found, deployed, built, services)
        return found

    async def _add_package_trigger(
        self, found: _Triggers, deployed: Deployed, trigger: PackageTrigger, services: Services
    ) -> None:
        workflow, node, urls, rules = deployed.workflow, trigger.node, dict[str, str](), list[Rule]()
        if trigger.kind == "webhook":
            run = Run.start(workflow, node=node.name, mode="trigger")
            call = Call.outside(workflow, run, services, node.name, [{"json": {}}])
            endpoints = Endpoint.of_hooks(deployed, node, await hooks_of(trigger, call, end_waits=False), self._urls)
            found.endpoints.extend(endpoints)
            urls = endpoints[0].urls
        elif trigger.kind == "poll":
            times = await evaluate_outside(
                trigger.compile({"triggerTimes": trigger.poll_times}), workflow, node, services
            )
            rules = cron_rules(times, f"{deployed.stored.workflow_id}:{node.id or node.name}")
        found.of_packages.append(wanted_trigger(deployed, trigger, urls, rules, workflow.timezone or services.timezone))

    def _report(self, live: _Live, problems: dict[str, list[str]]) -> None:
        for key, (name, deployed) in live.items():
            if deployed.stored.version in self._triggers:
                continue
            if reason := why_held_back(deployed.workflow.export):
                log.warning("workflow_held_back", message=reason, file=name, workflow=key[1])
            else:
                log.info("workflow_live", file=name, workflow=key[1])
        for key in self.workflows.keys() - live.keys():
            log.info("workflow_withdrawn", workflow=key[1])
        serving = {name for name, _ in live.values()}
        for name, found in problems.items():
            if found != self.problems.get(name):
                outcome = "has a problem; what was good in it stays live" if name in serving else "is not served"
                log.error("workflow_refused", message="\n  ".join([f"{name} {outcome}:", *found]))


async def evaluate_outside(
    parameters: Parameters,
    workflow: Workflow,
    node: Node,
    services: Services,
    run: Run | None = None,
    item: Item | None = None,
) -> dict[str, Any]:
    """Parameters that are read outside an execution, as `node` would see them with `item`. Raises `NodeError`."""
    items = [item or {"json": {}}]
    run = run or Run.start(workflow, items, node=node.name, mode="trigger")
    values: dict[str, Any] = (await parameters.evaluate(Call.outside(workflow, run, services, node.name, items))).get(
        ()
    )
    return values


def _key(deployed: Deployed) -> tuple[str, str]:
    return deployed.stored.tenant, deployed.stored.workflow_id
