"""Runs any number of tests on one runner."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from kovan.embedded import Embedded
from kovan.integrations.installed import use_installed
from kovan.settings.limits import time_zone
from kovan.settings.service import node_restrictions
from kovan.settings.variables import Variables
from kovan.testing.cases import Case
from kovan.testing.coverage import Coverage
from kovan.testing.expectations import Observed
from kovan.testing.places import InvalidTest
from kovan.testing.subjects import Subjects
from kovan.testing.trial import Trial
from kovan_engine.node import registry
from kovan_engine.node.services import Services

_MOST_STEPS_SHOWN = 30
_MOST_LOG_LINES = 30


@dataclass(kw_only=True)
class Outcome:
    file: Path
    name: str
    line: int | None = None
    failures: list[str] = field(default_factory=list)
    is_invalid: bool = False  # the test could not run, and its one failure says why
    seen: Observed | None = None
    seconds: float = 0

    def explanation(self) -> str:
        """The failures, and then what the execution did."""
        return "\n".join([*(each.replace("\n", "\n    ") for each in self.failures), *self._story()])

    def _story(self) -> Iterator[str]:
        if not (self.seen and (path := self.seen.path)):
            return
        run = self.seen.run
        yield f"Path: {'… → ' if path[_MOST_STEPS_SHOWN:] else ''}{' → '.join(path[-_MOST_STEPS_SHOWN:])}"
        yield from (f"Note: {reason.node!r}: {reason.message}" for reason in run.reasons[:5])
        logs = [f"Log:  [{name}] {line}" for name, node_run in run.node_runs for line in node_run.get("logs", ())]
        yield from logs[-_MOST_LOG_LINES:]


class Tester:
    """`async with Tester() as tester: await tester.run(case)`. A runner that is given must be an offline one."""

    __test__ = False  # for pytest, which would take it for a class of tests

    def __init__(self, hosted: Embedded | None = None) -> None:
        self._hosted = hosted or Embedded(offline=True, wasm_alone=True)
        self._resources = AsyncExitStack()
        self._subjects = Subjects()
        variables = Variables()
        self._timezone = variables.read("GENERIC_TIMEZONE", Services().timezone, time_zone)
        self.coverage = Coverage()
        registry.restrict(*node_restrictions(variables))
        use_installed(variables)

    async def __aenter__(self) -> Self:
        self._requester = await self._resources.enter_async_context(self._hosted)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._resources.aclose()

    async def run(self, case: Case) -> Outcome:
        outcome, started = Outcome(file=case.place.file, name=case.name, line=case.place.line), time.monotonic()
        try:
            # The first use of a package can take seconds, in which the broker on this loop must go on answering.
            trial = await asyncio.to_thread(Trial, case, self._subjects, self._requester, self._timezone)
            outcome.seen = trial.seen
            outcome.failures = list(map(str, await trial.failures(self.coverage)))
        except InvalidTest as error:
            outcome.failures, outcome.is_invalid = [str(error)], True
        outcome.seconds = time.monotonic() - started
        return outcome
