"""Plain paths are read in Python, and must give what the sandbox gives."""

import json
import random

import pytest

from kovan_common import json_text
from kovan_engine.node.expressions.plain_paths import parse_path
from tests.support.engines import chain, engine, node, shared_loop  # noqa: F401

KEYS = ["a", "b", "length", "0", "1", "first name", "a.b", "link", "keys", "é", ""]
SCALARS = [None, True, False, 0, -7, 2.5, 1e21, 1e-7, 123456789012, "", "text", "😀é", "={{ 1 }}", "\ud83d"]
ROOTS = [
    *["$json"] * 4,
    *("$input.item.json", "$input.first().json", "$input.last().json", "$binary"),
    *("$('Start').item.json", '$("Start").first().json', "$('Start').last().json", "$('Turn').item.json"),
    *("$node['Start'].json", "$node.Few.json", "$('Few').first().json", "$('Nope').item.json", "$('Set').last().json"),
]
WHOLE = ["$itemIndex", "$runIndex", "$workflow.name", "$execution.mode", "$vars.a", "true", "null", "$node.Few.data.n"]
TEXTS = ["", "", "x ", "\\\\", "}", "\n", "\\{{ "]


def random_value(choose, depth):
    kind = choose.choice(["object", "object", "list", "scalar"]) if depth else "scalar"
    if kind == "scalar":
        return choose.choice(SCALARS)
    parts = {key: random_value(choose, depth - 1) for key in choose.sample(KEYS, choose.randrange(9))}
    return parts if kind == "object" else list(parts.values())[:3]


def random_path(choose):
    if choose.random() < 0.15:
        return choose.choice(WHOLE)
    code = choose.choice(ROOTS)
    for key in choose.choices(KEYS, k=choose.randrange(4)):
        spellings = [f"['{key}']", f'?.[ "{key}" ]']
        spellings += [f"[{key}]"] if key.isdigit() else [f".{key}", f" ?.{key}"] if key.isidentifier() else []
        code += choose.choice([spelling for spelling in spellings if spelling.isascii() or "[" in spelling])
    return code


def setter(name, template, is_raw):
    if is_raw:
        parameters = {"mode": "raw", "jsonOutput": '={"v": [' + template + "]}"}
        return node(name, "set", 3.4, parameters, onError="continueRegularOutput")
    assignments = [{"name": "v", "type": "any", "value": f"={template}"}]
    return node(name, "set", 3.4, {"assignments": {"assignments": assignments}}, onError="continueRegularOutput")


async def results(engine, template, items, *, is_raw=False):  # noqa: F811
    turn = node("Turn", "sort", 1, {"sortFieldsUi": {"sortField": [{"fieldName": "n", "order": "descending"}]}})
    few = node("Few", "limit", 1, {"maxItems": 2})
    split = node("More", "splitOut", 1, {"fieldToSplitOut": "twice", "include": "allOtherFields"})
    run = await engine.run(chain(turn, few, split, setter("Set", template, is_raw)), items)
    return json.dumps(json.loads(json_text.encode([item["json"] for item in run.output])), sort_keys=True)


@shared_loop
@pytest.mark.parametrize("seed", range(4))
async def test_python_and_the_sandbox_agree(engine, seed):  # noqa: F811
    choose = random.Random(seed)
    for _ in range(75):
        items = [{key: random_value(choose, 3) for key in KEYS} | {"n": n, "twice": [0, 1]} for n in range(3)]
        codes = [random_path(choose) for _ in range(choose.choice([1, 1, 2]))]
        texts = choose.choices(TEXTS, k=len(codes))
        assert all(parse_path(code) and not parse_path(f"({code})") for code in codes)
        plain, forced = (
            "".join(text + shape % code for text, code in zip(texts, codes, strict=True))
            for shape in ("{{ %s }}", "{{ (%s) }}")
        )
        is_raw = choose.random() < 0.2
        expected = await results(engine, forced, items, is_raw=is_raw)
        assert await results(engine, plain, items, is_raw=is_raw) == expected, plain
        if not is_raw and "Nope" not in plain:
            made_while_running = json.dumps(plain).replace("}", "\\u007d")
            assert await results(engine, "{{ $evaluateExpression(" + made_while_running + ") }}", items) == expected


@pytest.mark.parametrize(
    "code",
    [
        "$json.a()",
        "$json.a + 1",
        "$json[a]",
        "$json.toString",
        "$json['a\\n']",
        "$jsonx.a",
        "$('A').items",
        "$json[01]",
    ],
)
def test_other_code_is_not_taken_for_a_path(code):
    assert parse_path(code) is None
