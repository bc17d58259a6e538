"""Our fast paths inside QuickJS give what its own, longer ways give, on seeded random input."""

import json
import random
import struct

import pytest

from tests.support.guest import evaluate, run

PRELUDE = """
    let seed = 7;
    const below = n => ((seed = Math.imul(seed, 1103515245) + 12345 >>> 0) >>> 8) % n;
    const pick = list => list[below(list.length)];
    const wrong = [];
    const same = (a, b, about) => JSON.stringify(a) === JSON.stringify(b) || wrong.push([about, a, b]);
"""


def disagreements(code):
    return evaluate(f"{PRELUDE}{code}\nreturn wrong.slice(0, 3)")


def random_value(draw, depth=0):
    def text():
        return "".join(draw.choices('aaaaaaaa "\\\n\x01é€😀\ud83d', k=draw.choice([0, 1, 7, 16, 17, 40])))

    makers = [text, draw.random, lambda: draw.randint(-(2**40), 2**40), lambda: draw.choice([True, False, None])]
    if depth < 3:
        keys = ["a", "b", "abcdefgh", "abcdefghi", "é", 'a"', "", "__proto__", f"k{draw.randrange(99)}"]
        makers.append(lambda: [random_value(draw, depth + 1) for _ in range(draw.randrange(4))])
        makers.append(lambda: {key: random_value(draw, depth + 1) for key in draw.sample(keys, draw.randrange(5))})
    return draw.choice(makers)()


def test_json_is_read_and_written_as_quickjs_does_it():
    draw = random.Random(1)
    rows = [{"value": random_value(draw)} for _ in range(3000)]
    assert evaluate("return items.map(item => item.json)", rows) == rows
    code = """
        const unchanged = (key, value) => value;
        for (const { json } of items) for (const indent of [0, 2]) {
            const text = JSON.stringify(json, null, indent);
            same(text, JSON.stringify(json, unchanged, indent));
            same(JSON.parse(text), JSON.parse(text, unchanged));
        }
    """
    assert evaluate(f"{PRELUDE}{code} return wrong.slice(0, 3)", rows) == []


def test_numbers_are_written_with_the_fewest_digits():
    draw = random.Random(2)
    numbers = [struct.unpack("d", draw.randbytes(7) + bytes([draw.randrange(1, 127)]))[0] for _ in range(3000)]
    texts = evaluate("return $json.numbers.map(n => n.toExponential())", [{"numbers": numbers}])
    assert [json.loads(text) for text in texts] == numbers
    digits = [repr(number).split("e")[0].replace(".", "").strip("0") for number in numbers]
    assert [text.split("e")[0].replace(".", "") for text in texts] == digits


def test_guided_patterns_and_their_methods_match_as_plain_ones_do():
    # A subclass takes the standard's long way through the methods. A guide knows nothing above Latin-1, so the same
    # pattern and text in Cyrillic letters are matched without one.
    code = r"""
        class Plain extends RegExp {}
        const atom = depth => depth < 2 && !below(4) ? `(${choice(depth + 1)})${pick(['', '?', '{2}'])}`
            : pick(['x', 'y', 'z', '.', '[xy]', '[^x]']) + pick(['', '', '*', '+', '?', '*?', '+?', '{1,2}']);
        const term = depth => below(8) ? atom(depth) : pick(['^', '$', '(?=x)', '(?!y)', '(?<=x)']);
        const several = (most, make) => Array.from({ length: 1 + below(most) }, make);
        const choice = depth => several(2, () => several(2, () => term(depth)).join('')).join('|');
        const cyrillic = text => [...text].map(c => ({ x: 'ж', y: 'ы', z: 'з' })[c] ?? c).join('');
        const uses = (pattern, text) => [text.match(pattern), text.split(pattern), pattern.test(text),
            text.replace(pattern, '<$&$1>'), text.replace(pattern, '-'), text.replace(pattern, (...all) => all)];
        for (let i = 0; i < 2000; i++) {
            const source = choice(0), flags = pick(['', 'g', 'gi']), text = several(8, () => pick('xxyz')).join('');
            const guided = cyrillic(JSON.stringify(uses(new RegExp(source, flags), text)));
            same(guided, JSON.stringify(uses(new Plain(cyrillic(source), flags), cyrillic(text))), [source, text]);
        }
    """
    assert disagreements(code) == []


def test_array_methods_act_as_they_do_on_any_object():
    code = """
        const array = [], alike = { length: 0 };
        for (let i = 0; i < 3000; i++) {
            const [method, ...values] = pick([['unshift', i, { i }], ['splice', below(9) - 4, below(6) - 1],
                ['splice', below(5), 1, i, [i]], ['splice', below(30)]]);
            same(array[method](...values), [][method].apply(alike, values));
            same([0].concat(array, [...array]), [0, ...Object.values(alike).slice(0, -1), ...Array.from(alike)]);
        }
    """
    assert disagreements(code) == []


def test_text_keeps_its_characters_through_templates_slices_and_joins():
    draw = random.Random(5)
    texts = ["".join(draw.choices(draw.choice(["aé", "abcdéÿğ"]), k=draw.randrange(30))) for _ in range(300)]
    code = "return $json.texts.map((text, i) => `${i / 4 + 0.125}ğ${text}${i}`).map((t) => [t.slice(7), 'a'].join(t))"
    wholes = [f"{index / 4 + 0.125}ğ{text}{index}" for index, text in enumerate(texts)]
    assert evaluate(code, [{"texts": texts}]) == [f"{whole[7:]}{whole}a" for whole in wholes]


def test_shortening_an_array_with_holes_drops_every_element():
    code = "const a = [0, , 1]; for (let i = 0; i < 30; i++) a.push(i); a.length = 60; a.length = 0; return a[20]"
    assert evaluate(code) is None


def test_a_long_sort_is_stable():
    draw = random.Random(3)
    ranks = [draw.randrange(50) if draw.random() < 0.1 else index % 700 for index in range(20_000)]
    order = evaluate("return [...$json.r.keys()].sort((a, b) => $json.r[a] - $json.r[b])", [{"r": ranks}])
    assert order == sorted(range(len(ranks)), key=ranks.__getitem__)


def test_a_buffer_crosses_to_a_helper_and_back_as_a_list_of_numbers():
    sent = []
    code = "return [...await helpers.binaryToString(Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)))]"
    assert run(code, rpc=lambda name, params: sent.extend(params) or params[0]).result == list(range(256))
    assert sent == [{"type": "Buffer", "data": list(range(256))}]


@pytest.mark.parametrize(("data", "expected"), [([], []), ([1, 256, 1000], [1, 0, 232]), ([-1, 1.5, "2"], [255, 1, 2])])
def test_a_list_of_other_values_becomes_a_buffer_as_in_node(data, expected):
    outcome = run("return [...await helpers.binaryToString()]", rpc=lambda *_: {"type": "Buffer", "data": data})
    assert outcome.result == expected


def test_json_of_a_buffer_is_what_its_to_json_gives():
    code = """
        const own = Object.assign(Buffer.from('a'), { toJSON: () => 1 });
        const values = [Buffer.alloc(0), Buffer.from('abc').subarray(1), new Uint8Array(1), own];
        return [0, 2].map((gap) => JSON.stringify(values, null, gap) === JSON.stringify(values, (_, v) => v, gap));
    """
    assert evaluate(code) == [True, True]


def test_a_pattern_that_was_compiled_before_matches_as_a_new_one():
    code = """
        const text = 'Ab ab\\naB ç Ç'.repeat(3);
        for (let turn = 0; turn < 3000; turn++) {
          const source = pick(['a', '^a', 'b$', 'b.a', 'ç']) + '(?:)'.repeat(below(20));
          const flags = pick(['g', 'gi', 'gm', 'gs', 'giu']);
          const [known, fresh] = [source, `${source}|x{${turn + 1}}`].map((each) => new RegExp(each, flags));
          same([known.lastIndex, known.flags, known.source], [0, flags, source], source);
          same(text.replace(known, '-'), text.replace(fresh, '-'), [source, flags]);
          known.exec(text);
        }
    """
    assert disagreements(code) == []


def test_a_pattern_that_is_cut_from_a_long_text_does_not_keep_that_text():
    code = """
        for (let n = 0; n < 200; n++) new RegExp(`${n}`.padEnd(8e6, 'a').slice(0, 1100));
        return 'done';
    """
    assert evaluate(code) == "done"
