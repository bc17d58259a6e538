"""The expected values are what n8n 2.41.1 gave, unless a comment says what n8n loses."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from kovan_engine.hosting.web.forms import form_fields, names_in, query_fields
from kovan_engine.hosting.web.headers import DropRepeatedHeaders
from tests.support.served_workflows import chain, webhook
from tests.support.serving import serving


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("qty[123]=2&qty[456]=1", {"qty": {"123": "2", "456": "1"}}),
        ("q[1]=b&q[0]=a&r[]=1", {"q": ["a", "b"], "r": ["1"]}),
        ("q[0][a]=1&q[0][b]=2&q[1][a]=3", {"q": [{"a": "1", "b": "2"}, {"a": "3"}]}),
        ("q[0]=a&q[x]=b&r[01]=c", {"q": {"0": "a", "x": "b"}, "r": {"01": "c"}}),
        ("q=1&q[a]=2&r=1&r[]=2", {"q": ["1", {"a": "2"}], "r": ["1", "2"]}),
        ("q[][a]=1&q[][b]=2", {"q": [{"a": "1", "b": "2"}]}),
        ("q[a][b][c][d][e][f][g]=1", {"q": {"a": {"b": {"c": {"d": {"e": {"[f][g]": "1"}}}}}}}),
        ("q%5Ba%5D=1&r=%E9", {"q": {"a": "1"}, "r": "%E9"}),
        ("qty[7]=2&qty[3]=1", {"qty": {"7": "2", "3": "1"}}),  # the numbers, if they are small
        ("constructor=1&q[toString]=2", {"constructor": "1", "q": {"toString": "2"}}),  # both
    ],
)
def test_a_query_keeps_every_name_and_value(query, expected):
    assert query_fields(query) == expected


def test_a_long_query_or_a_form_in_another_charset_is_whole():
    assert len(query_fields("&".join(f"a[]={n}" for n in range(1200)))["a"]) == 1200  # all after the 1,000th
    assert form_fields("a=%E9&b=%C3%A9", "cp1252") == {"a": "é", "b": "é"}  # the first


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('filename="a;b;c.pdf"', "a;b;c.pdf"),
        (r'filename="C:\docs\a.pdf"', "a.pdf"),
        ('filename="d/a%22b%20.pdf"', 'a"b%20.pdf'),
        ('filename="a"b&#8364;.pdf"', 'a"b€.pdf'),
        (r'filename="a\"b.pdf"', 'a"b.pdf'),  # the a
        ("filename=a b.pdf;", "a b.pdf"),  # the name
        ("filename=e.pdf; filename*=UTF-8''%C3%A9.pdf", "é.pdf"),  # the accent
    ],
)
def test_an_upload_keeps_its_field_and_its_name(written, expected):
    assert names_in(f'form-data; name="x;y"; {written}') == ("x;y", expected)


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_repeated_headers_are_dropped_from_each_head_and_from_no_body(size):
    body = b"GET / HTTP/1.1\r\nUser-Agent: a\r\nUser-Agent: b\r\n\r\n"
    head = b"POST / HTTP/1.1\r\nUser-Agent: a\r\n%bContent-Length: %d\r\n\r\n"
    sent, received = (head % (b"user-agent: b\r\n", len(body)) + body) * 2, []
    protocol = DropRepeatedHeaders(SimpleNamespace(data_received=received.append))
    for at in range(0, len(sent), size):
        protocol.data_received(sent[at : at + size])
    assert b"".join(received) == (head % (b"", len(body)) + body) * 2


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("trailer", [b"", b"Digest: x\r\n"])
def test_repeated_headers_are_dropped_after_a_chunked_body_and_from_no_chunk(size, trailer):
    chunk = b"0\r\n\r\nGET / HTTP/1.1\r\nUser-Agent: a\r\nUser-Agent: b\r\n\r\n"
    body = b"%X;note\r\n%b\r\n" % (len(chunk), chunk) * 2 + b"0\r\n%b\r\n" % trailer
    head = b"POST / HTTP/1.1\r\nUser-Agent: a\r\n%bTransfer-Encoding: Chunked\r\n\r\n"
    sent, received = (head % b"user-agent: b\r\n" + body) * 2, []
    protocol = DropRepeatedHeaders(SimpleNamespace(data_received=received.append))
    for at in range(0, len(sent), size):
        protocol.data_received(sent[at : at + size])
    assert b"".join(received) == (head % b"" + body) * 2


async def test_a_form_with_a_charset_field_and_repeated_headers_is_taken(tmp_path):
    parts = [
        b'name="_charset_"\r\n\r\nwindows-1252',
        b'name="city"\r\n\r\nOrl\xe9ans',  # n8n loses the accent
        b'name="ann\xe9e"\r\n\r\n1',
        b'name="f"; filename="a;b;\x80.pdf"\r\nContent-Type: application/pdf\r\n'
        b"Content-Transfer-Encoding: base64\r\n\r\naGVsbG8=",
    ]
    body = b"".join(b"--b\r\nContent-Disposition: form-data; %b\r\n" % part for part in parts) + b"--b--"
    async with serving(tmp_path, [chain("in", webhook("in"))]) as served:
        reader, writer = await asyncio.open_connection("127.0.0.1", served.port)
        writer.write(
            b"POST /webhook/in HTTP/1.0\r\nUser-Agent: one\r\nUser-Agent: two\r\nX-Name: caf\xe9\r\n"
            b"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        given = json.loads((await reader.read()).partition(b"\r\n\r\n")[2])
        writer.close()
        record = await served.reaches("in", "success")
    assert (given["headers"]["user-agent"], given["headers"]["x-name"]) == ("one", "café")
    assert given["body"] == {"_charset_": "windows-1252", "city": "Orléans", "année": "1"}
    file = record["data"]["resultData"]["runData"]["webhook"][0]["data"]["main"][0][0]["binary"]["f"]
    assert (file["fileName"], file["data"]) == ("a;b;€.pdf", "aGVsbG8=")
