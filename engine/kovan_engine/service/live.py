"""Makes the folder's workflows live: stores their versions, routes their webhooks and keeps their schedules."""

import asyncio
import logging
from collections.abc import Collection

from kovan_engine.errors import NodeError
from kovan_engine.service.catalog import Deployed
from kovan_engine.service.core import Core
from kovan_engine.service.endpoints import Endpoint, PathTaken, Routes
from kovan_engine.service.folder import WorkflowFolder
from kovan_engine.service.schedules import Schedule, Schedules, schedules_of
from kovan_engine.triggers.parameters import evaluate_outside
from kovan_engine.triggers.timed import TimedTrigger
from kovan_engine.triggers.webhook import Webhook

LONGEST_ID = 500  # PostgreSQL's index entries are limited, and one refusal would stop every workflow

log = logging.getLogger("kovan.service")

_Triggers = tuple[list[Endpoint], list[Schedule]]


class LiveWorkflows:
    def __init__(self, folder: WorkflowFolder, tenants: Collection[str], core: Core, schedules: Schedules) -> None:
        self._folder = folder
        self._tenants = tenants
        self._core = core
        self._schedules = schedules
        self._triggers: dict[str, _Triggers] = {}
        self._stale = True
        self.routes = Routes(tenants)
        self.workflows: dict[tuple[str, str], tuple[str, Deployed]] = {}  # by tenant and id, with the file's name
        self.problems: dict[str, list[str]] = {}  # by file

    async def reload(self) -> None:
        self._stale |= self._folder.refresh(await asyncio.to_thread(self._folder.look))
        if not self._stale:
            return
        routes, live, triggers = Routes(self._tenants), dict[tuple[str, str], tuple[str, Deployed]](), {}
        problems = {name: list(file.problems) for name, file in self._folder.files.items()}
        # Files that are live go first, so that a new one cannot take their paths or ids.
        established = {name for name, _ in self.workflows.values()}
        for name, file in sorted(self._folder.files.items(), key=lambda entry: entry[0] not in established):
            for deployed in file.workflows:
                stored = deployed.stored
                try:
                    if len(stored.workflow_id) > LONGEST_ID:
                        raise ValueError(f"The workflow's `id` has more than {LONGEST_ID} characters. Shorten it.")
                    if other := live.get((stored.tenant, stored.workflow_id)):
                        raise PathTaken(f"{other[0]} has the id {stored.workflow_id!r} too. Change or remove `id`.")
                    own = self._triggers.get(stored.version) or await self._triggers_of(deployed)
                    routes.add(own[0])
                    live[stored.tenant, stored.workflow_id], triggers[stored.version] = (name, deployed), own
                except (PathTaken, NodeError, ValueError, TypeError, AttributeError) as error:
                    problems[name].append(str(error))
        await self._core.store.workflows.publish([deployed.stored for _, deployed in live.values()])
        self._report(live, problems := {name: found for name, found in problems.items() if found})
        for _, deployed in live.values():
            self._core.catalog.remember(deployed)
        self._schedules.replace(schedule for _, schedules in triggers.values() for schedule in schedules)
        self.routes, self.workflows, self.problems, self._triggers, self._stale = (
            routes,
            live,
            problems,
            triggers,
            False,
        )
        self._core.tally.workflows, self._core.tally.bad_files = len(live), len(problems)

    def endpoints_of(self, deployed: Deployed) -> list[Endpoint]:
        return self._triggers[deployed.stored.version][0]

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

    def _report(self, live: dict[tuple[str, str], tuple[str, Deployed]], problems: dict[str, list[str]]) -> None:
        for key, (name, deployed) in live.items():
            if deployed.stored.version not in self._triggers:
                log.info("%s is live, as workflow %r", name, key[1])
        for key in self.workflows.keys() - live.keys():
            log.info("Workflow %r is no longer live", key[1])
        serving = {name for name, _ in live.values()}
        for name, found in problems.items():
            if found != self.problems.get(name):
                outcome = "has a problem; what was good in it stays live" if name in serving else "is not served"
                log.error("%s %s:\n  %s", name, outcome, "\n  ".join(found))
