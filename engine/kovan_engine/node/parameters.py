"""How a node type declares its parameters, and how a node's own values are checked against that.

A type's `known` lists them in order. A plain name is short for `Parameter(name)`, and a dotted name such as
"options.reset" is one key of an object. As in n8n's editor, a parameter may *apply* only to some versions, or only
while an earlier parameter has some value. An export can still hold a value for one that does not apply, which n8n
drops. A name may be declared several times, and the first declaration that applies counts.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

from kovan_engine.errors import Unsupported
from kovan_engine.model.values.kinds import UNDEFINED
from kovan_engine.node.expressions.templates import is_template


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    default: Any = UNDEFINED  # an export leaves out a value that equals the default
    _: KW_ONLY
    choices: Collection[Any] = ()  # any other fixed value is refused
    required: bool = False  # if it is empty, an execution that could reach the node fails before it starts
    expression: bool = True  # False for code and the like, where a leading `=` means nothing
    once: bool = False  # an expression is evaluated for the first item alone
    late: bool = False  # see `choice`
    when: Mapping[str, Any] = field(default_factory=dict)  # earlier parameters, each with a value or a tuple of them
    since: float = 0  # the first version that has it
    before: float = math.inf  # the first version that no longer has it

    def applies(self, version: float, earlier: Mapping[str, Any]) -> bool:
        if not self.since <= version < self.before:
            return False
        return not self.when or all(name in earlier and _may_be(earlier[name], self.when[name]) for name in self.when)


def choice(name: str, default: str, *others: str, late: bool = False, **settings: Any) -> Parameter:
    """A parameter that selects behaviour, so the node needs its value when it is built.

    With `late` it may still be an expression. The node is then built when it runs, with what the expression gave.
    """
    return Parameter(name, default, choices=(default, *others), expression=False, late=late, **settings)


def only(*parameters: str | Parameter, when: Mapping[str, Any] | None = None, **settings: Any) -> list[Parameter]:
    """These parameters, with the same further conditions or settings for each."""
    return [replace(each, when={**each.when, **(when or {})}, **settings) for each in declared(parameters)]


def options(*parameters: str | Parameter, **settings: Any) -> list[Parameter]:
    """`only`, for keys of the node's `options`."""
    return [replace(each, name=f"options.{each.name}") for each in only(*parameters, **settings)]


def declared(known: Iterable[str | Parameter]) -> list[Parameter]:
    return [Parameter(each) if isinstance(each, str) else each for each in known]


def resolve(
    declarations: list[Parameter], given: Mapping[str, Any], version: float
) -> tuple[dict[str, Any], list[Parameter]]:
    """The node's parameters, with defaults and without those that do not apply, and the declarations that apply."""
    values: dict[str, Any] = {}
    applying: dict[str, Parameter] = {}
    for each in declarations:
        if each.name not in applying and each.applies(version, values):
            applying[each.name] = each
            if (value := value_at(given, each.name, each.default)) is not UNDEFINED:
                values[each.name] = _checked(each, value)
    parameters = dict(given)
    if any(each.name.startswith("options.") for each in declarations):
        parameters["options"] = given.get("options") or {}
    for name in [*values, *(each.name for each in declarations if each.name not in applying)]:
        parameters = replaced(parameters, name, values.get(name, UNDEFINED))
    return parameters, list(applying.values())


def undeclared(names: Collection[str], given: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """The dotted names of the given parameters that are not among `names`."""
    for key, value in given.items():
        name = prefix + key
        if name in names or value in ({}, ""):  # the editor saves its notices as empty parameters
            continue
        if isinstance(value, dict) and (name == "options" or any(each.startswith(f"{name}.") for each in names)):
            yield from undeclared(names, value, f"{name}.")
        else:
            yield name


def value_at(parameters: Any, name: str, default: Any = None) -> Any:
    for key in name.split("."):
        if not isinstance(parameters, dict) or key not in parameters:
            return default
        parameters = parameters[key]
    return parameters


def replaced(parameters: dict[str, Any], name: str, value: Any) -> dict[str, Any]:
    """The parameters with another value at a dotted name, or with none for `UNDEFINED`. Nothing changes in place."""
    if value_at(parameters, name, UNDEFINED) is value:
        return parameters
    key, _, rest = name.partition(".")
    if rest:
        value = replaced(parameters.get(key) or {}, rest, value)
    return {other: kept for other, kept in (parameters | {key: value}).items() if kept is not UNDEFINED}


def fixed(value: Any) -> Any:
    """A field that was switched to "expression" in the editor starts with `=`, also when it holds no code."""
    return value.removeprefix("=") if isinstance(value, str) and "{{" not in value else value


def chosen(name: str, value: Any, choices: Collection[Any]) -> Any:
    if (value := fixed(value)) not in tuple(choices):
        raise Unsupported(f"{name} {value!r} is not supported. Use one of: {', '.join(dict.fromkeys(choices))}.")
    return value


def _checked(parameter: Parameter, value: Any) -> Any:
    if parameter.choices:
        is_open = parameter.expression and is_template(value)
        return value if is_open else chosen(parameter.name, value, parameter.choices)
    if not parameter.expression and isinstance(parameter.default, str):
        if value and not isinstance(value, str):
            raise Unsupported(f"{parameter.name} must be text.")
        return value or ""
    return value


def _may_be(value: Any, wanted: Any) -> bool:
    """An expression could give anything, so the editor shows every parameter that depends on one."""
    return is_template(value) or value in (wanted if isinstance(wanted, tuple) else (wanted,))
