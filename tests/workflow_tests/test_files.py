"""Reading test files, and the matchers in them."""

import re

import pytest

from kovan.testing.cases import read_cases
from kovan.testing.matching import matches
from kovan.testing.places import InvalidTest

TEST = "tests:\n  - name: it\n    "
ALIASES = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{earlier}'] * 8)}]\n" for earlier, name in zip("abc", "bcd", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: The file has no tests"),
        (TEST + "expects: {}", "3: There is no key 'expects' in `tests[0]`. Did you mean 'expect'?"),
        (TEST + "input: [1]", "3: `tests[0].input[0]` must be an item such as"),
        (TEST + "input: {}\n    input: {}", "4: The key 'input' is given twice"),
        (TEST + "input: {a: {{ b }}}", "3: A key must be text. Put quotes"),
        (TEST + "clock: 2026-03-02 09:00", "3: `tests[0].clock` must be a time since 1970 with its offset"),
        (TEST + "http:\n      - reply: {}", "4: `tests[0].http[0]` must be a request"),
        (
            TEST + "pins: {A: {$output: []}}",
            "3: There is no key '$output' in `tests[0].pins.A`. Did you mean '$outputs'",
        ),
        (TEST + "pins: {A: {$file: gone.json}}", "gone.json cannot be read"),
        (TEST + "expect: {output: {$matches: (}}", "3: `tests[0].expect.output.$matches` must be a regular expression"),
        (TEST + "staticData: {count: 1}", "3: Static data goes under `global`"),
        (TEST + "input: !!python/name:os.system", "3: The tag tag:yaml.org,2002:python/name:os.system has no meaning"),
        ("tests:\n\t- name: it", "2: This is not valid YAML"),
        ("tests:\n  - name: a\n  - name: a", "3: The test at line 2 has the same name"),
        ("a: &a [*a]", "1: Aliases repeat too much here, or one leads back to itself"),
        pytest.param(ALIASES, "Aliases repeat too much", id="aliases of aliases"),
        pytest.param("- " * 50_000, "1: This is nested over 200 levels deep", id="deep"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr("kovan.testing.places.MAX_REPEATED_VALUES", 1000)
    (file := tmp_path / "a.test.yaml").write_text(text)
    with pytest.raises(InvalidTest, match=re.escape(message)):
        read_cases(file)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_values_are_jsons_however_the_file_is_saved(tmp_path, encoding, newline):
    text = TEST + "input: {<<: {a: 0, z: é}, a: no, b: 007, c: 2026-01-31, d: 12:30, e: 1e3, f: True, g: ~, 1: '2'}"
    (file := tmp_path / "a.test.yaml").write_text(text, encoding, newline=newline)
    fields = {"a": "no", "b": "007", "c": "2026-01-31", "d": "12:30", "e": 1000, "f": True, "g": None, "1": "2"}
    assert read_cases(file)[0].input == [{"json": fields | {"z": "é"}}]


@pytest.mark.parametrize(
    ("expected", "fitting", "other"),
    [
        ({"a": 1}, {"a": 1.0}, {"a": 1, "b": 2}),
        ({"$has": {"a": {"b": 1}}}, {"a": {"b": 1, "c": 2}, "d": 3}, {"a": {}}),
        ({"$contains": "b"}, "abc", "ac"),
        ({"$contains": {"$has": {"a": 1}}}, [{}, {"a": 1, "b": 2}], [{"a": True}]),
        ({"$matches": "^a", "$count": 2}, "ab", "abc"),
        ({"$any": "number"}, 1.5, True),
        ({"$unordered": [{"$any": "number"}, 1]}, [1, 2], [2, 2]),
        ({"$equals": {"$count": 1}}, {"$count": 1}, [0]),
    ],
)
def test_a_matcher_takes_what_fits_and_nothing_else(expected, fitting, other):
    assert (matches(expected, fitting), matches(expected, other)) == (True, False)
