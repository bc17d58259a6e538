"""The parsers that take shortcuts, on seeded random input, against ones that read everything."""

import json
import math
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
import pytest

from kovan_common import json_text, protocol
from kovan_runner.payloads import item_shapes, large, untrusted
from kovan_sandboxes.protocol import frames
from kovan_sandboxes.protocol.channel import Channel
from kovan_sandboxes.task_data.response_head import read_head
from tests.support.random_json import damaged, random_json, random_string, strict_loads

PADDING = "x" * large.SIZE
INVALID = object()


@pytest.fixture
def chance():
    return random.Random(0)


def reference(text):
    try:
        return strict_loads(text)
    except ValueError:
        return INVALID


def has_overflow(text):
    """The codec refuses a number beyond a double's range, which JavaScript never writes."""
    numbers = []
    json.loads(text, parse_float=numbers.append)
    return any(math.isinf(float(number)) for number in numbers)


def an_object(fields, space=""):
    return ("{" + f",{space}".join(f'"{name}":{space}{value}' for name, value in fields.items()) + "}").encode()


def test_a_sandboxs_json_passes_exactly_if_it_is_json(chance):
    for _ in range(2000):
        text = damaged(chance, an_object({"result": random_json(chance)}))
        is_valid = text.startswith(b"{") and reference(text) is not INVALID
        assert (untrusted.fault_in(memoryview(text), b"{") is None) == is_valid, text
        if is_valid:
            item_shapes.is_items(text, per_item=chance.random() < 0.5)  # it must not raise


def test_the_codec_reads_what_the_standard_library_reads(chance):
    for _ in range(2000):
        text = damaged(chance, random_json(chance).encode())
        if (expected := reference(text)) is INVALID:
            with pytest.raises(msgspec.DecodeError):
                json_text.decode(text)
        elif not has_overflow(text):
            assert json_text.decode(text) == strict_loads(json_text.encode(expected)) == expected, text


def test_a_skimmed_message_is_the_message(chance):
    codec = protocol.runner_codec(None)
    for _ in range(500):
        name, fields = chance.choice(
            [
                ("settings", {"type": '"broker:tasksettings"'}),
                ("data", {"type": '"broker:taskdataresponse"', "requestId": '"r"'}),
                ("data", {"type": '"broker:rpcresponse"', "callId": '"c"', "status": '"error"'}),
            ]
        )
        fields |= {"taskId": chance.choice(('"t"', '"ğ"', r'"a\"b"')), name: random_json(chance)}
        if chance.random() < 0.5:
            fields = dict(chance.sample(list(fields.items()), len(fields)))
        text = an_object(fields, chance.choice(("", " ")))
        expected = strict_loads(text)

        (message,) = large.decode_messages(codec, text)

        assert (message.task_id, reference(getattr(message, name))) == (expected["taskId"], expected[name]), text
        with suppress(protocol.ProtocolError):
            assert len(large.decode_messages(codec, damaged(chance, text))) == 1


def test_skimmed_settings_have_what_the_runner_acts_on(chance):
    for _ in range(200):
        fields = {"code": random_string(chance), "nodeMode": '"runOnceForEachItem"', "continueOnFail": "true"}
        fields |= {"items": f'[{random_json(chance)},"{PADDING}"]', "other": random_json(chance)}
        text = an_object(dict(chance.sample(list(fields.items()), len(fields))), chance.choice(("", " ")))

        settings = large.read_settings(text)

        assert (settings.nodeMode, settings.continueOnFail) == ("runOnceForEachItem", True)
        if "\\ud" not in text.decode().lower():  # the runner only scans the code, so it lets surrogates be changed
            assert settings.code == json.loads(fields["code"])


def test_the_head_of_a_data_response_gives_the_input_or_nothing(chance):
    found = 0
    for _ in range(500):
        items = f'[{{"json":{random_json(chance)}}}]'
        decoy = '{"a":1,"inputData":{"main":[[{"json":0}]]},"runExecutionData":1}'
        workflow = f'{{"nodes":{chance.choice((decoy, random_json(chance)))},"settings":{{}}}}'
        fields = {"workflow": workflow, "inputData": f'{{"main":[{items}]}}', "runExecutionData": random_json(chance)}
        if head := read_head(memoryview(an_object(fields))):
            found += 1
            assert bytes(head.from_input).startswith(items.encode())
    assert found


def a_payload(chance):
    return memoryview(chance.randbytes(chance.choice((0, 5, 255, 256, 1 << 14, large.SIZE, large.SIZE + 1))))


def test_frames_reach_a_sandbox_however_the_stream_is_cut(chance):
    sent = [frames.Answer(number, True, a_payload(chance)) for number in range(1, 30)]
    task = frames.Task(a_payload(chance), frames.Policy(), frames.Fetched(bytes(a_payload(chance)), a_payload(chance)))
    stream = b"".join(part for frame in (task, *sent) for part in large.frame_parts(frame))
    cuts = sorted(chance.sample(range(len(stream)), 200))
    ours, theirs = socket.socketpair()
    with ThreadPoolExecutor(1) as writer, ours, theirs:
        writer.map(ours.sendall, (stream[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)))
        channel = Channel(theirs.fileno())
        assert channel.next_task() == task
        for answer in chance.sample(sent, len(sent)):
            assert channel.answer_to(answer.number) == answer
