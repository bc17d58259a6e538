"""An agent's *steps*: the runs of its sub-nodes, such as calls of its model and tools, in the order of their starts.

A step is told in a line or two. Its own pane has all of it.
"""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from kovan_common import json_text
from kovan_engine.hosting.pages import symbols
from kovan_engine.hosting.pages.record import Place, Port, Record
from kovan_engine.model.tokens import Tokens

STEPS_AT_EACH_END = 30
GIST_CHARACTERS = 240
DEEPEST = 3
_SPEAKERS = ("\nHuman: ", "\nTool: ")  # as LangChain writes a prompt's messages out


class Step(NamedTuple):
    number: int
    place: Place
    kind: str
    depth: int  # 0 for the root's own sub-nodes
    status: str
    took_ms: float
    tokens: Tokens | None
    input: str
    output: str


class Steps(NamedTuple):
    shown: list[Step]
    total: int
    tokens: Tokens | None


class Role(NamedTuple):
    """One step's place among the others."""

    root: Place
    number: int
    total: int
    before: Place | None
    after: Place | None
    tokens: Tokens | None


def role_of(record: Record, step: Place) -> Role | None:
    if not (root := record.numbered(record.number_of(step))):
        return None
    positions, own = record.steps_of(root), record.position_of(step)
    index = positions.index(own)
    before = record.place_at(positions[index - 1]) if index else None
    after = record.place_at(positions[index + 1]) if index + 1 < len(positions) else None
    return Role(root, index + 1, len(positions), before, after, record.history.tokens_of([own]))


async def steps_of(record: Record, place: Place) -> Steps | None:
    if not (positions := record.steps_of(place)):
        return None
    numbered = list(enumerate(positions, 1))
    if len(numbered) > 2 * STEPS_AT_EACH_END:
        del numbered[STEPS_AT_EACH_END:-STEPS_AT_EACH_END]
    depths = _depths(record, place.node)
    shown = [await _step(record, number, position, depths) for number, position in numbered]
    return Steps(shown, len(positions), record.history.tokens_of(positions))


def _depths(record: Record, root: str) -> dict[str, int]:
    depths, level = dict[str, int](), [root]
    for depth in range(DEEPEST):
        level = [each for name in level for each in record.workflow.senders_attached_to(name) if each not in depths]
        depths |= dict.fromkeys(level, depth)
    return depths


async def _step(record: Record, number: int, position: int, depths: dict[str, int]) -> Step:
    place = record.place_at(position)
    assert place
    run = await record.node_run(place)
    inputs, outputs = await record.inputs(run), await record.outputs(place)
    given, got = await asyncio.to_thread(lambda: (_gist(inputs), _gist(outputs)))
    return Step(
        number,
        place,
        symbols.connection_name(run["connection"]),
        depths.get(place.node, DEEPEST),
        run["executionStatus"],
        run["executionTime"],
        record.history.tokens_of([position]),
        given,
        _clipped(str(run["error"].get("message"))) if "error" in run else got,
    )


def _gist(ports: Sequence[Port | None]) -> str:
    items = next(iter(ports), None) or ()
    if not items:
        return ""
    more = f" and {len(items) - 1:,} more" if len(items) > 1 else ""
    return _clipped(_essence(json_text.decode(json_text.encode(items[0])).get("json"))) + more


def _essence(value: Any) -> str:
    """The shapes are those that n8n's models, memories and embeddings log. Any other is shown as it is."""
    match value:
        case {"messages": [*_, str(prompt)]}:
            # A prompt repeats all that went before, so only its last message is news.
            return prompt[max(map(prompt.rfind, _SPEAKERS)) + 1 :]
        case {"response": {"generations": [[{"text": str(text)}, *_], *_]}}:
            return text or "No text, as when it calls a tool"
        case {"action": "loadMemoryVariables", "values": _}:
            return "Load the conversation"
        case {"action": "saveContext", "input": _}:
            return "Save the turn"
        case {"action": str(), "chatHistory": list(messages)}:
            return f"{len(messages):,} message{'' if len(messages) == 1 else 's'}"
        case {"response": [float() | int(), *_] as vector}:
            return f"A vector of {len(vector):,} numbers"
        case {"response": [[float() | int(), *_], *_] as vectors}:
            return f"{len(vectors):,} vector{'' if len(vectors) == 1 else 's'} of {len(vectors[0]):,} numbers"
        case {"response": str(text)} if len(value) == 1:
            return text
    return "" if value == {} else json_text.encode(value)[: 8 * GIST_CHARACTERS].decode(errors="ignore")


def _clipped(text: str) -> str:
    return text if len(text) <= GIST_CHARACTERS else f"{text[:GIST_CHARACTERS]}…"
