"""Test files: where they are, and the tests in them, checked as far as they can be without their workflow."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from kovan.testing.expectations import Expectations
from kovan.testing.mocks import Mock
from kovan.testing.pins import Pin, read_pin, read_test_items
from kovan.testing.places import Place, read_yaml
from kovan_common.zone_names import known_zone
from kovan_engine.model.items import Items

TEST_FILE = re.compile(r"(.+)\.test\.ya?ml", re.IGNORECASE)
DEFAULT_TIMEOUT_S = 60
_SHARED_KEYS = (
    *("trigger", "input", "pins", "exportPins", "http", "resume", "subWorkflows", "clock", "timezone", "staticData"),
    *("vars", "env", "credentials", "timeout"),
)


@dataclass(frozen=True, kw_only=True)
class Case:
    """One test, with its file's defaults filled in."""

    name: str
    place: Place
    workflow: Place  # a file's path, or else an id
    folder: Path | None  # of sub-workflows, if it is not the workflow's
    trigger: Place | None
    input: Items | None
    pins: dict[str, Pin]
    uses_export_pins: bool
    sub_workflows: dict[str, dict[str, Pin]]  # their pins, by id
    mocks: list[Mock]
    resume: dict[str, Pin]  # the calls that end waits, by node
    clock: float | None
    timezone: str | None
    static_data: dict[str, Any] | None
    variables: dict[str, Any]
    environment: dict[str, str] | None
    credentials: dict[str, dict[str, Any]]
    timeout_s: float
    expect: Expectations


def find_test_files(paths: Iterable[Path]) -> list[Path]:
    """A path is a test file, a folder to search, or an export that has its tests beside it."""
    return list(dict.fromkeys(file for path in paths for file in _test_files(path)))


def _test_files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(each for each in subfolders if each[0] != "." and each != "node_modules")
            yield from (Path(folder, name) for name in sorted(names) if TEST_FILE.fullmatch(name) and name[0] != ".")
    elif path.suffix.lower() == ".json" and path.exists():
        yield next(filter(Path.exists, [path.with_suffix(".test.yml")]), path.with_suffix(".test.yaml"))
    else:
        yield path


def read_cases(file: Path) -> list[Case]:
    """Raises `InvalidTest`."""
    root = read_yaml(file)
    parts = root.fields("workflow", "folder", "defaults", "tests")
    if "tests" not in parts or not parts["tests"].value:
        raise root.invalid("The file has no tests. Add `tests:`, and under it `- name: what the workflow does`.")
    stem = named[1] if (named := TEST_FILE.fullmatch(file.name)) else file.stem
    workflow = parts.get("workflow") or Place(f"{stem}.json", file, line=1)
    folder = parts["folder"].path() if "folder" in parts else None
    shared = parts["defaults"].fields(*_SHARED_KEYS) if "defaults" in parts else {}
    reader, cases = CaseReader(workflow, folder, shared), dict[str, Case]()
    for place in parts["tests"].listed():
        if (case := reader.read(place)).name in cases:
            raise place.invalid(f"The test at line {cases[case.name].place.line} has the same name. Rename one.")
        cases[case.name] = case
    return list(cases.values())


class CaseReader:
    """A test's own value replaces a default. Pins, variables and credentials do so name by name."""

    def __init__(self, workflow: Place, folder: Path | None, shared: dict[str, Place]) -> None:
        self._workflow, self._folder, self._shared = workflow, folder, shared
        self._pins = _pins(shared.get("pins"))
        self._mocks = _mocks(shared.get("http"), is_shared=True)

    def read(self, place: Place) -> Case:
        own = place.fields("name", *_SHARED_KEYS, "expect")
        if "name" not in own:
            raise place.invalid("The test has no name. Add `name:`, and say what the workflow does in this case.")
        given = self._shared | own

        def by_name(key: str) -> dict[str, Place]:
            return {
                name: part for each in (self._shared, own) if key in each for name, part in each[key].named().items()
            }

        return Case(
            name=own["name"].text(),
            place=place,
            workflow=self._workflow,
            folder=self._folder,
            trigger=given.get("trigger"),
            input=read_test_items(given["input"]) if "input" in given else None,
            pins=self._pins | _pins(own.get("pins")),
            uses_export_pins="exportPins" in given and given["exportPins"].choice("true", "false") == "true",
            sub_workflows={
                name: _pins(part.fields("pins").get("pins")) for name, part in by_name("subWorkflows").items()
            },
            mocks=_mocks(own.get("http"), is_shared=False) + self._mocks,
            resume={name: read_pin(part) for name, part in by_name("resume").items()},
            clock=_moment(given["clock"]) if "clock" in given else None,
            timezone=_zone(given["timezone"]) if "timezone" in given else None,
            static_data=_static_data(given["staticData"]) if "staticData" in given else None,
            variables={name: part.value for name, part in by_name("vars").items()},
            environment={name: part.text() for name, part in by_name("env").items()} if "env" in given else None,
            credentials={name: part.mapping() for name, part in by_name("credentials").items()},
            timeout_s=given["timeout"].number(0, 86_400) if "timeout" in given else DEFAULT_TIMEOUT_S,
            expect=Expectations(own.get("expect") or Place({}, place.file, line=place.line)),
        )


def _pins(place: Place | None) -> dict[str, Pin]:
    return {name: read_pin(part) for name, part in place.named().items()} if place else {}


def _mocks(place: Place | None, *, is_shared: bool) -> list[Mock]:
    return [Mock(each, is_shared=is_shared) for each in place.one_or_more()] if place and place.value else []


def _moment(place: Place) -> float:
    try:
        moment = datetime.fromisoformat(str(place.value).upper())
    except ValueError:
        moment = None
    if not moment or not moment.tzinfo or not datetime(1970, 1, 1, tzinfo=UTC) <= moment:
        raise place.must_be("a time since 1970 with its offset, as in 2026-03-02T09:00:00Z or 2026-03-02T10:00+01:00")
    return moment.timestamp()


def _zone(place: Place) -> str:
    if not (zone := known_zone(place.text())):
        raise place.must_be("a time zone such as Europe/Berlin")
    return zone


def _static_data(place: Place) -> dict[str, Any]:
    for key, part in place.named().items():
        if key != "global" and ":" not in key:
            raise part.invalid(f"Static data goes under `global` or `node:NAME`, as in `global: {{{key}: ...}}`.")
    return place.mapping()
