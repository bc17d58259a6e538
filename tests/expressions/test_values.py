"""JavaScript's rules as written in Python, against the JavaScript of the sandbox."""

import json
import math
import random
import struct
from zoneinfo import ZoneInfo

import pytest

from kovan_engine.model.values.comparison import less, less_or_equal
from kovan_engine.model.values.dates import parse_date
from kovan_engine.model.values.kinds import UNDEFINED, truthy
from kovan_engine.model.values.literals import parse_object_literal
from kovan_engine.model.values.numbers import to_number
from kovan_engine.model.values.text import charset_codec, stringify, to_text
from tests.support.guest import evaluate

ODD = [
    *(None, True, False, 0, 1.0, -1.5, 1e16, 1e21, 1e-6, 1e-7, 2**70, "", " ", "\ufeff1\n", "1_0", "0x1f", "-0x1", "٣"),
    *("1e3", "1.", ".", "Infinity", "inf", "nan", "a", "B", "10", "9", "😀", "\uff5e", "\ud83d", '"\\\x01\x7f'),
    *([], [5], [[], None], [1.0, 1e16], {}, {"b": 1e-7, "10": 1, "9": [2.0], "01": 0}),
]


def in_javascript(expression, values):
    code = f"const all = {json.dumps(values)}; return [{{json: {{v: all.map(v => {expression})}}}}]"
    return evaluate(code)[0]["json"]["v"]


def test_values_become_text_and_numbers_as_in_javascript():
    choose = random.Random(1)
    doubles = [struct.unpack("d", choose.randbytes(8))[0] for _ in range(300)]
    doubles += [choose.random() * 10 ** choose.randrange(-9, 24) for _ in range(300)]
    values = ODD + [each for number in filter(math.isfinite, doubles) for each in (number, [number])]
    expected = in_javascript("[String(v), JSON.stringify(v), String(Number(v)), !!v]", values)
    assert [[to_text(v), stringify(v), to_text(to_number(v)), truthy(v)] for v in values] == expected


def test_values_are_ordered_as_in_javascript():
    expected = in_javascript("all.map(w => [v < w, v <= w])", ODD)
    assert [[[less(v, w), less_or_equal(v, w)] for w in ODD] for v in ODD] == expected


def test_dates_are_read_as_luxon_and_date_parse_read_them():
    choose = random.Random(2)
    words = "2024 03 5 12 - - / : T Z Mar Tue, pm GMT +0100 +01:00 EST .123 10:30 10:30:15 2024-03-05 (x) W10 soon"
    texts = ["".join(choose.choices([*words.split(), " ", " "], k=choose.randint(1, 5))) for _ in range(1500)]
    texts = [text for text in texts if "2024" in text]  # a bare time would be today's
    readers = "['fromISO', 'fromHTTP', 'fromRFC2822', 'fromSQL'].map(m => DateTime[m](v.trim(), {zone: 'UTC'}))"
    expected = in_javascript(f"+({readers}.find(d => d.isValid) ?? Date.parse(v.trim()))", texts)
    assert dict(zip(texts, map(parse_date, texts), strict=True)) == dict(zip(texts, expected, strict=True))


def test_a_date_without_an_offset_is_read_in_the_given_zone():
    assert parse_date("2024-07-01 12:00", ZoneInfo("Europe/Berlin")) == parse_date("2024-07-01T10:00Z")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{a: 'it\\'s', 2: [-1, word,], /* c */ true: null,} // end", {"a": "it's", "2": [-1, "word"], "true": None}),
        ("{a: run()}", UNDEFINED),
        ("[1]", UNDEFINED),
        ("{a: 'open", UNDEFINED),
        ("{a: " * 100_000, UNDEFINED),
    ],
    ids=range(5),
)
def test_object_literals_are_read_without_running_them(text, value):
    assert parse_object_literal(text) == value


def test_only_character_sets_decode_text():
    names = ["Windows-1252", "punycode", "unicode_escape", "hex", "", "\0"]
    assert list(map(charset_codec, names)) == ["cp1252", None, None, None, None, None]
