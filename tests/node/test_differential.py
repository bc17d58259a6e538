"""Node is the oracle for wasm: seeded random programs must give the same values and classes of error in both."""

import json
import random

import pytest

VALUES = [
    *("0", "-0", "1", "-1", "2", "3.5", "-2.5", "255", "1e21", "2**31", "2**53", "0.1", "NaN", "Infinity", "10n"),
    *("''", "'a'", "' 12 '", "'1e3'", "'a,b,,c'", "'Çiğdem ß'", "'😀x'", "'2024-01-31'", "'$&$1'"),
    "'ab'.repeat(300) + 'c'",
    *("null", "undefined", "true", "[]", "[3, 1, 10]", "['b', , 'a']", "[[1], [2, [3]]]",),
    "({ b: 1, 2: 'x', a: [] })",
    *("/a|b/g", "/(\\d+)/", "/^/m", "new Date(86400000)", "((x) => x)", "((a, b) => a > b)", "$json.text"),
    "$json.list",
]  # fmt: skip
BINARY = ["+", "-", "*", "/", "%", "<", ">=", "==", "===", "&", "|", "<<", ">>>", "??", "&&"]
METHODS = """at concat slice indexOf lastIndexOf includes split replace replaceAll match search substring substr trim
    toUpperCase toLowerCase startsWith charAt codePointAt normalize join map filter find findLast some flat flatMap
    reduce toSorted toReversed with toString toFixed toPrecision toExponential toISOString test""".split()  # noqa: SIM905
FUNCTIONS = """Number String Boolean parseInt parseFloat JSON.stringify JSON.parse Object.keys Object.entries
    Object.fromEntries Array.isArray Math.round Math.max Math.trunc Math.sqrt encodeURIComponent
    decodeURIComponent""".split()  # noqa: SIM905
SHOW = """
const text = (value) => (typeof value === 'object' ? JSON.stringify(value) : String(value));
const show = (value) => Array.isArray(value) ? `[${Array.from(value, show)}]`
  : Object.is(value, -0) ? '-0' : `${typeof value} ${text(value)}`;
const attempt = (make) => { try { return show(make()); } catch (error) { return error.name; } };
"""
ROWS = [{"text": "naïve café, 42", "list": [{"n": 2}, "x", 1.5, None]}]


def expression(chance, depth):
    if depth == 0:
        return f"({chance.choice(VALUES)})"
    first, *others = (expression(chance, chance.randrange(depth)) for _ in range(3))
    arguments = others[: chance.randrange(3)]
    return chance.choice(
        [
            f"({first} {chance.choice(BINARY)} {others[0]})",
            f"{first}.{chance.choice(METHODS)}?.({', '.join(arguments)})",
            f"{first}.{chance.choice(METHODS)}?.({', '.join(arguments)})",
            f"{chance.choice(FUNCTIONS)}({', '.join([first, *arguments[:1]])})",
            chance.choice(
                [
                    f"[...{first}]",
                    f"structuredClone({first})",
                    f"({{ ...{first} }})",
                    f"`${{{first}}}`",
                    f"{first}[{others[0]}]",
                ]
            ),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_random_expressions_give_the_same(in_wasm, on_node, seed):
    chance = random.Random(seed)
    sources = [expression(chance, 3) for _ in range(1500)]
    attempts = ",\n".join(f"attempt(() => {source})" for source in sources)
    code = f"{SHOW} return [{{ outcomes: [{attempts}] }}];"
    wasm, node = (client.run(code, ROWS).rows[0]["outcomes"] for client in (in_wasm, on_node))
    assert [each for each in zip(sources, wasm, node, strict=True) if each[1] != each[2]] == []


@pytest.mark.parametrize(
    "code",
    [
        "const items = $input.all(); items[0].json.a = 2; return structuredClone($input.all());",
        "items[0].json.a = 2; $input.first().json.b = 3; return [...items, $input.last()];",
        "const f = ({ items }) => items; { let items; } $json.a = 5; return items;",
        "return [{ big: 10n, lone: '\\ud83d', last: $input.last().json, none: undefined, when: new Date(0) }];",
        "return [Object.groupBy([1, 2, 3], (n) => n % 2), { n: [...new Set([1]).union(new Set()).keys().take(1)] }];",
    ],
)
def test_input_and_results_cross_alike(in_wasm, on_node, code):
    rows = [{"a": 1, "text": 'a"]},\\', "deep": [[{}]]}, {"a": "é😀"}]
    wasm, node = (client.run(code, rows) for client in (in_wasm, on_node))
    assert json.dumps(wasm.rows) == json.dumps(node.rows)
    assert (wasm.usage.runtime, node.usage.runtime) == ("wasm", "node")
