import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kovan_common import protocol
from kovan_common.protocol import SUBPROTOCOL, ProtocolError, broker_codec, runner_codec

FROM_RUNNER = [
    {"type": "runner:info", "name": "JS", "types": ["javascript"]},
    {"type": "runner:taskoffer", "offerId": "o", "taskType": "python", "validFor": 5000},
    {"type": "runner:taskaccepted", "taskId": "t"},
    {"type": "runner:taskrejected", "taskId": "t", "reason": "full"},
    {"type": "runner:taskdeferred", "taskId": "t"},
    {"type": "runner:taskdatarequest", "taskId": "t", "requestId": "r", "requestParams": {"env": False}},
    {"type": "runner:nodetypesrequest", "taskId": "t", "requestId": "r", "requestParams": []},
    {"type": "runner:rpc", "taskId": "t", "callId": "c", "name": "logNodeOutput", "params": ["'hi'"]},
    {"type": "runner:taskdone", "taskId": "t", "data": {"result": [{"json": {"half": "\ud83d"}}]}},
    {"type": "runner:taskerror", "taskId": "t", "error": {"message": "boom"}},
]
FROM_BROKER = [
    {"type": "broker:inforequest"},
    {"type": "broker:runnerregistered"},
    {"type": "broker:taskofferaccept", "offerId": "o", "taskId": "t"},
    {"type": "broker:tasksettings", "taskId": "t", "settings": {"code": "return '\ud83d'"}},
    {"type": "broker:taskcancel", "taskId": "t", "reason": "stopped"},
    {"type": "broker:taskdataresponse", "taskId": "t", "requestId": "r", "data": {"mode": "manual"}},
    {"type": "broker:nodetypes", "taskId": "t", "requestId": "r", "nodeTypes": []},
    {"type": "broker:rpcresponse", "taskId": "t", "callId": "c", "status": "error", "data": "unknown"},
    {"type": "broker:drain"},
]


@pytest.mark.parametrize("wire", FROM_RUNNER + FROM_BROKER, ids=lambda wire: wire["type"])
def test_a_message_of_n8n_survives_both_encodings(wire):
    reader, writer = (broker_codec, runner_codec) if wire in FROM_RUNNER else (runner_codec, broker_codec)
    messages = reader(None).decode(json.dumps(wire))
    (packed,) = writer(SUBPROTOCOL).encode(messages)
    (text,) = writer(None).encode(reader(SUBPROTOCOL).decode(packed))
    assert json.loads(text) == wire


def test_our_own_fields_are_not_sent_to_n8n():
    (text,) = runner_codec(None).encode([protocol.TaskDone("t", b"{}", protocol.Usage(cpu_s=1), "time")])
    assert json.loads(text) == {"type": "runner:taskdone", "taskId": "t", "data": {}}


def test_a_payload_is_a_view_of_its_frame_and_keeps_its_spelling():
    (message,) = broker_codec(None).decode(b'{"data":{"n": 1.50},"taskId":"t","later":1,"type":"runner:taskdone"}')
    assert isinstance(message.data, memoryview)
    assert message.data == b'{"n": 1.50}'


@pytest.mark.parametrize(
    "frame",
    [b"", b"[]", b'{"type":"runner:taskdone"}', b'{"type":"broker:drain"}', b'{"a":' + b"[" * 100_000],
    ids=["empty", "list", "field missing", "other direction", "deep"],
)
def test_what_is_not_a_message_is_a_protocol_error(frame):
    with pytest.raises(ProtocolError):
        broker_codec(None).decode(frame)


@settings(
    max_examples=300, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow], database=None
)
@given(st.sampled_from(FROM_RUNNER), st.sampled_from([None, SUBPROTOCOL]), st.integers(0), st.binary(max_size=4))
def test_a_damaged_frame_is_a_message_or_a_protocol_error(wire, subprotocol, place, damage):
    (frame,) = runner_codec(subprotocol).encode(broker_codec(None).decode(json.dumps(wire)))
    place %= len(frame)
    try:
        messages = broker_codec(subprotocol).decode(frame[:place] + damage + frame[place + 1 :])
    except ProtocolError:
        messages = []
    assert all(isinstance(message, protocol.FromRunner) for message in messages)
