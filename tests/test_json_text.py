import json

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kovan_common import json_text

AWKWARD_TEXT = st.lists(st.sampled_from(["\ud83d.", ".\ude00", "😀", "\ufdd0", "d83d", "\\", "\\ud83d", '"'])).map(
    "".join
)
VALUES = st.recursive(AWKWARD_TEXT, lambda inner: st.lists(inner) | st.dictionaries(AWKWARD_TEXT, inner), max_leaves=8)


class Envelope(msgspec.Struct):
    name: str
    body: msgspec.Raw


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow], max_examples=200)
@given(AWKWARD_TEXT, VALUES)
def test_a_lone_surrogate_survives_typed_and_raw_parts(name, body):
    document = {"name": name, "body": body}
    envelope = json_text.decode(json.dumps(document).encode(), Envelope)
    assert envelope.name == name
    assert json_text.decode(envelope.body) == body
    assert json.loads(json_text.encode(envelope).decode()) == document


@pytest.mark.parametrize("text", [b"", b"{", b'"\\ud83d', b'"\\ud8zz"', b'"\\Ud83d"', b"NaN", b'["\\ud83d",]'])
def test_what_is_not_json_is_refused(text):
    with pytest.raises(msgspec.DecodeError):
        json_text.decode(text)
