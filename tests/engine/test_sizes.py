import pytest

from kovan_common import json_text
from kovan_engine.errors import NodeError
from kovan_engine.model.run import FORMAT, Run
from kovan_engine.model.sizes import Allowance, encode_within

BOTH_KINDS_OF_TEXT = pytest.mark.parametrize("text", ["é😀", "\ud83d"], ids=["well-formed", "lone surrogate"])


@BOTH_KINDS_OF_TEXT
@pytest.mark.parametrize("count", [0, 1, 5000])
def test_a_value_that_just_fits_is_written_as_usual(text, count):
    value = [{"json": {"text": text, "n": n}} for n in range(count)]
    usual = json_text.encode(value)
    assert encode_within(value, len(usual)) == usual
    assert encode_within(value, len(usual) - 1) is None


@BOTH_KINDS_OF_TEXT
def test_shared_parts_are_not_written_out_past_the_limit(text):
    value = text
    for _ in range(100):
        value = {"left": value, "right": value}
    assert encode_within(value, 2**20) is None


def test_what_an_execution_has_stored_still_counts_after_it_is_loaded_again():
    run, items = Run(format=FORMAT, id="1", mode="api"), ["x" * 800_000]
    allowance = Allowance(run, node_mib=1, execution_mib=2)
    allowance.spend(items)
    allowance.spend(items)
    with pytest.raises(NodeError, match="more than 2 MiB"):
        Allowance(Run.load(run.dump()), node_mib=1, execution_mib=2).spend(items)
