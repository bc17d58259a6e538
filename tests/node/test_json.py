"""The guest's own JSON reader and writer, on seeded random text. V8's are the oracle."""

import json
import random

import pytest

from tests.support.random_json import damaged, random_json

READ_AND_WRITE = """
const signed = (_, value) => (Object.is(value, -0) ? '-0' : value);
const outcomes = $json.texts.map((text) => {
  try {
    const value = JSON.parse(text);
    return [JSON.stringify(value), JSON.stringify(value, null, 2), JSON.stringify(value, signed)];
  } catch (error) {
    return error.name;
  }
});
return [{ outcomes }];
"""


@pytest.fixture
def chance():
    return random.Random(0)


def test_text_is_read_and_written_as_by_v8(in_wasm, on_node, chance):
    texts = [random_json(chance) for _ in range(1000)]
    texts += [damaged(chance, text) for text in texts]

    wasm, node = (client.run(READ_AND_WRITE, [{"texts": texts}]).rows[0]["outcomes"] for client in (in_wasm, on_node))

    assert [each for each in zip(texts, wasm, node, strict=True) if each[1] != each[2]] == []


def test_items_are_found_and_read_in_any_order(in_wasm, chance):
    rows = [{"value": json.loads(random_json(chance), parse_int=float)} for _ in range(500)]
    order = chance.sample(range(len(rows)), len(rows))

    returned = in_wasm.run(f"return {order}.map((index) => ({{ ...items[index].json }}))", rows).rows

    assert json.loads(json.dumps(returned), parse_int=float) == [rows[index] for index in order]
