"""What the check reports."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# "engine" matters only to `kovan run` and `kovan serve`. "unsure" is what only a run can tell.
# "differs" is code that works, with another result than on n8n's own runner. "node" works, on Node.
# "missing" is a credential or another workflow, which the operator can add without a change to the export.
Kind = Literal["syntax", "module", "built-in", "unsure", "differs", "node", "engine", "missing"]
FAILING: tuple[Kind, ...] = ("syntax", "module", "built-in")


@dataclass(frozen=True, slots=True)
class Problem:
    kind: Kind
    message: str
    line: int | None = None
    allow: tuple[str, str] | None = None  # the policy's list, and the name to add, that would cure it
    install: tuple[Literal["pip", "npm"], str] | None = None  # the module that is missing
    fails_on_n8n: bool = False  # on n8n's own runner, with the same settings. If not, the switch breaks the code


class Load(NamedTuple):
    """An import that looks sound, which only a sandbox can confirm."""

    language: str
    package: str  # empty for the standard library
    statement: str
    line: int


@dataclass(slots=True)
class Checked:
    """One workflow."""

    file: str
    name: str | None
    code_nodes: int = 0
    left_out: int = 0  # nodes with code that never runs
    problems: list[tuple[str | None, Problem]] = field(default_factory=list)  # each with its node

    def has(self, *kinds: Kind) -> bool:
        return any(problem.kind in kinds for _, problem in self.problems)

    @property
    def fails_on_runner(self) -> bool:
        return self.has(*FAILING)

    @property
    def fails_on_n8n(self) -> bool:
        return any(problem.fails_on_n8n and problem.kind in FAILING for _, problem in self.problems)


@dataclass(slots=True)
class Report:
    workflows: list[Checked] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # a sentence for each file
