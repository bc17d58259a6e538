"""For pytest: `pytest -p kovan.testing.plugin` collects test files, and has the fixture `check_workflow`."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

import pytest
from anyio.from_thread import start_blocking_portal

from kovan.run_display import plain
from kovan.testing.cases import TEST_FILE, Case, CaseReader, read_cases
from kovan.testing.expectations import Observed
from kovan.testing.places import InvalidTest, Place
from kovan.testing.tester import Tester
from kovan_common import json_text


class _Session:
    """One runner for all tests. Its event loop has a thread of its own, so a test may have another or none."""

    def __init__(self, config: pytest.Config) -> None:
        resources = ExitStack()
        config.add_cleanup(resources.close)
        self._portal = resources.enter_context(start_blocking_portal())
        self.tester = resources.enter_context(self._portal.wrap_async_context_manager(Tester()))

    def check(self, case: Case) -> Observed:
        outcome = self._portal.call(self.tester.run, case)
        if outcome.failures or not outcome.seen:
            pytest.fail(plain(outcome.explanation()), pytrace=False)
        return outcome.seen


_SESSION = pytest.StashKey[_Session]()


def _session_of(config: pytest.Config) -> _Session:
    if _SESSION not in config.stash:
        config.stash[_SESSION] = _Session(config)
    return config.stash[_SESSION]


class WorkflowTests(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        try:
            cases = read_cases(Path(os.path.relpath(self.path)))
        except InvalidTest as error:
            raise self.CollectError(plain(str(error))) from None
        return (WorkflowTest.from_parent(self, name=case.name, case=case) for case in cases)


class WorkflowTest(pytest.Item):
    def __init__(self, *, case: Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._case = case

    def runtest(self) -> None:
        _session_of(self.config).check(self._case)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, (self._case.place.line or 1) - 1, self.name


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    return WorkflowTests.from_parent(parent, path=file_path) if TEST_FILE.fullmatch(file_path.name) else None


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if _SESSION in config.stash and (lines := config.stash[_SESSION].tester.coverage.lines()):
        terminalreporter.section("workflow coverage")
        terminalreporter.write_line(plain("\n".join(lines)))


@pytest.fixture
def check_workflow(request: pytest.FixtureRequest) -> Callable[..., Observed]:
    """`check_workflow("orders.json", input=..., expect=...)` takes a test's keys, and returns what it saw."""

    def check(workflow: str | os.PathLike[str], *, folder: str | None = None, **keys: Any) -> Observed:
        if isinstance(keys.get("clock"), datetime):
            keys["clock"] = keys["clock"].isoformat()
        test = Place(json_text.decode(json_text.encode({"name": request.node.name, **keys})), request.path)
        reader = CaseReader(
            Place(os.fspath(workflow), request.path), request.path.parent / folder if folder else None, {}
        )
        return _session_of(request.config).check(reader.read(test))

    return check
