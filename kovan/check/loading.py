"""Loads what the code imports in real sandboxes. The tasks hold only the names of modules, and none of the code."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from kovan.check.distributions import distribution_of
from kovan.check.findings import Load, Problem
from kovan_broker.jobs import run_own_job
from kovan_common.tasks.errors import CodeFailed
from kovan_common.tasks.requester import Requester

# By language, code that tries one import statement and appends its outcome to the list `failures`.
_ATTEMPTS = {
    "python": """
try:
    {}
    failures.append(None)
except Exception as error:
    failures.append([type(error).__name__, str(error), getattr(error, "name", None)])
""",
    "javascript": "try {{ {}; failures.push(null) }} catch (error) {{ failures.push([error.name, error.message]) }}\n",
}
_LONGEST_REASON = 300


class Loader:
    def __init__(self, requesters: Mapping[str, Requester]) -> None:
        """`requesters` is by language."""
        self._requesters = requesters

    async def problems(self, loads: Iterable[Load]) -> dict[Load, Problem]:
        """One task for each package, and one for the standard library. Raises `TaskError`."""
        loads = list(loads)
        groups: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for load in loads:
            groups[load.language, load.package][load.statement] = None
        found: dict[str, Problem | None] = {}
        for (language, package), statements in groups.items():
            found |= zip(statements, await self._load(language, package, list(statements)), strict=True)
        return {load: replace(problem, line=load.line) for load in loads if (problem := found[load.statement])}

    async def _load(self, language: str, package: str, statements: Sequence[str]) -> list[Problem | None]:
        # An alias keeps an import from rebinding a name that the attempt uses.
        alias = " as _" if language == "python" else ""
        attempts = "".join(_ATTEMPTS[language].format(statement + alias) for statement in statements)
        code = f"failures = []\n{attempts}\nreturn [{{'failures': failures}}]"
        try:
            outcome = await run_own_job(self._requesters[language], {"language": language, "code": code}, [{}])
        except CodeFailed as error:  # a crash or a limit
            if len(statements) == 1:
                return [_problem(statements[0], package, "", error.message)]
            return [(await self._load(language, package, [statement]))[0] for statement in statements]
        failures = zip(statements, outcome.items[0]["json"]["failures"], strict=True)
        on_node = Problem("node", f"It uses '{package}'") if outcome.usage.runtime == "node" else None
        return [_problem(statement, package, *failure) if failure else on_node for statement, failure in failures]


def require_statement(name: str) -> str:
    return f"require({json.dumps(name)})"


def _problem(statement: str, package: str, kind: str, reason: str, name: str | None = None) -> Problem:
    message = f"`{statement}` fails in the sandbox: {': '.join(filter(None, (kind, reason)))[:_LONGEST_REASON]}"
    if not package:  # n8n's Python may be another version, and have what this one lacks
        return Problem("module", message)
    is_own = (name or "").partition(".")[0] == package
    if kind == "ModuleNotFoundError" and name and (not is_own or distribution_of(name) != distribution_of(package)):
        return Problem("module", message, install=("pip", name))
    # What the installed package does not hold, it does not hold under n8n either.
    is_absent = is_own and (kind == "ModuleNotFoundError" or reason.startswith("cannot import name"))
    return Problem("module", message, fails_on_n8n=is_absent)
