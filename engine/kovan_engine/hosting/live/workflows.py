"""Makes the folder's workflows live: stores their versions, routes their webhooks and keeps their schedules."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from kovan_common import log
from kovan_engine.hosting.executing.catalog import Deployed
from kovan_engine.hosting.executing.core import Core
from kovan_engine.hosting.live.endpoints import Endpoint, PathTaken, Routes
from kovan_engine.hosting.live.folder import WorkflowFolder
from kovan_engine.hosting.live.schedules import Schedule, Schedules, schedules_of
from kovan_engine.nodes.triggers.parameters import evaluate_outside
from kovan_engine.nodes.triggers.timed import TimedTrigger
from kovan_engine.nodes.triggers.webhook import Webhook

PATIENCE_S = 5
LONGEST_ID = 500  # PostgreSQL's index entries are limited, and one refusal would stop every workflow


_Triggers = tuple[list[Endpoint], list[Schedule]]
_Live = dict[tuple[str, str], tuple[str, Deployed]]  # by tenant and id, with the file's name


class LiveWorkflows:
    def __init__(self, folder: WorkflowFolder, tenants: Collection[str], core: Core, schedules: Schedules) -> None:
        self._folder = folder
        self._tenants = tenants
        self._core = core
        self._schedules = schedules
        self._triggers: dict[str, _Triggers] = {}
        self._readings: dict[str, asyncio.Task[_Triggers]] = {}  # by version
        self._unread: list[asyncio.Task[_Triggers]] = []
        self._stale = True
        self.routes = Routes(tenants)
        self.workflows: _Live = {}
        self.problems: dict[str, list[str]] = {}  # by file

    async def reload(self) -> None:
        if self._folder.refresh(await asyncio.to_thread(self._folder.look)):
            self._stale = True
            await self._read_triggers()
        if not (self._stale or any(task.done() for task in self._unread)):
            return
        self._stale, self._unread = True, [task for task in self._readings.values() if not task.done()]
        routes, live, triggers, problems = self._arrange()
        await self._core.store.workflows.publish([deployed.stored for _, deployed in live.values()])
        self._report(live, problems)
        for _, deployed in live.values():
            self._core.catalog.remember(deployed)
        self._schedules.replace(schedule for _, schedules in triggers.values() for schedule in schedules)
        self.routes, self.workflows, self.problems, self._triggers = routes, live, problems, triggers
        self._core.tally.workflows, self._core.tally.bad_files = len(live), len(problems)
        self._stale = False

    def endpoints_of(self, deployed: Deployed) -> list[Endpoint]:
        return self._triggers[deployed.stored.version][0]

    async def _read_triggers(self) -> None:
        """Triggers may hold expressions. A slow one is left to finish by itself, so that it holds up no other file."""
        earlier = self._readings
        versions = {each.stored.version: each for file in self._folder.files.values() for each in file.workflows}
        self._readings = {}
        for version, deployed in versions.items():
            task = earlier.get(version)
            if not task or (task.done() and task.exception()):
                task = asyncio.create_task(self._triggers_of(deployed))
            self._readings[version] = task
        for version in earlier.keys() - versions.keys():
            earlier[version].cancel()
        if fresh := [self._readings[version] for version in versions.keys() - earlier.keys()]:
            await asyncio.wait(fresh, timeout=PATIENCE_S)

    def _arrange(self) -> tuple[Routes, _Live, dict[str, _Triggers], dict[str, list[str]]]:
        routes, live, triggers = Routes(self._tenants), _Live(), dict[str, _Triggers]()
        problems = {name: list(file.problems) for name, file in self._folder.files.items()}

        def admit(name: str, deployed: Deployed) -> None:
            stored = deployed.stored
            if len(stored.workflow_id) > LONGEST_ID:
                raise ValueError(f"The workflow's `id` has more than {LONGEST_ID} characters. Shorten it.")
            if other := live.get(_key(deployed)):
                raise PathTaken(f"{other[0]} has the id {stored.workflow_id!r} too. Change or remove `id`.")
            if not (own := self._triggers.get(stored.version)):
                if not self._readings[stored.version].done():
                    raise ValueError("The expressions in its triggers have not given a result yet.")
                own = self._readings[stored.version].result()
            routes.add(own[0])
            live[_key(deployed)], triggers[stored.version] = (name, deployed), own

        def predecessor(name: str, deployed: Deployed) -> Deployed | None:
            file, earlier = self.workflows.get(_key(deployed), (None, None))
            return earlier if file == name else None

        # What is live goes first, then edits of it, so that nothing takes a path or an id that is in use.
        wanted = [(name, deployed) for name, file in self._folder.files.items() for deployed in file.workflows]
        wanted.sort(key=lambda each: (each[1].stored.version not in self._triggers, not predecessor(*each)))
        for name, deployed in wanted:
            try:
                admit(name, deployed)
            except Exception as error:  # an expression can put any value in a trigger's parameters
                problems[name].append(str(error))
                with suppress(PathTaken):
                    if earlier := predecessor(name, deployed):
                        admit(name, earlier)
        return routes, live, triggers, {name: found for name, found in problems.items() if found}

    async def _triggers_of(self, deployed: Deployed) -> _Triggers:
        workflow, services = deployed.workflow, self._core.services_of(deployed.stored.tenant)
        endpoints, schedules = [], []
        for built in (each for each in workflow.types.values() if not each.node.disabled):
            if isinstance(built, Webhook):
                listening = await evaluate_outside(built.listening, workflow, built.node, services)
                endpoints.append(Endpoint.of_webhook(deployed, built, listening, services.base_url))
            elif isinstance(built, TimedTrigger):
                parameters = await evaluate_outside(built.compiled, workflow, built.node, services)
                schedules += schedules_of(deployed, built, parameters, services.timezone)
        return endpoints, schedules

    def _report(self, live: _Live, problems: dict[str, list[str]]) -> None:
        for key, (name, deployed) in live.items():
            if deployed.stored.version not in self._triggers:
                log.info("workflow_live", file=name, workflow=key[1])
        for key in self.workflows.keys() - live.keys():
            log.info("workflow_withdrawn", workflow=key[1])
        serving = {name for name, _ in live.values()}
        for name, found in problems.items():
            if found != self.problems.get(name):
                outcome = "has a problem; what was good in it stays live" if name in serving else "is not served"
                log.error("workflow_refused", message="\n  ".join([f"{name} {outcome}:", *found]))


def _key(deployed: Deployed) -> tuple[str, str]:
    return deployed.stored.tenant, deployed.stored.workflow_id
