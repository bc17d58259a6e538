"""What is sent and received stays whole: long ids, text without a charset, and the names of downloads."""

from base64 import urlsafe_b64encode

import pytest

from kovan_engine.http.messages import Response
from kovan_engine.http.wire import decode_headers, download_name
from tests.support.engines import chain, node, shared_loop

ID = '{"id":7300000000000000123,"more":[-123456789012345678901234567890,1.5]}'


async def result(engine, version=4.2, **parameters):
    return (await engine.run(chain(node("Call", "httpRequest", version, parameters)))).output[0]["json"]


@shared_loop
async def test_long_integers_keep_their_digits(engine, origin):
    body = {"method": "POST", "sendBody": True, "specifyBody": "json", "jsonBody": ID}
    query = {"sendQuery": True, "specifyQuery": "json", "jsonQuery": '{"id": 7300000000000000123}'}
    echoed = await result(engine, url=f"{origin}/echo", **body, **query)
    assert (echoed["body"], echoed["url"]) == (ID, "/echo?id=7300000000000000123")
    old = {"requestMethod": "POST", "jsonParameters": True, "bodyParametersJson": ID}
    assert (await result(engine, 1, url=f"{origin}/echo", **old))["body"] == ID
    url, as_text = f"{origin}/raw?b={urlsafe_b64encode(ID.encode()).decode()}", {"response": {"responseFormat": "text"}}
    assert await result(engine, url=url, options={"response": as_text}) == {"data": ID}


@shared_loop
async def test_a_pasted_line_break_is_left_out_of_a_header(engine, origin):
    headers = {"parameters": [{"name": "X-One", "value": "example-key\n"}]}
    echoed = await result(engine, url=f"{origin}/echo", sendHeaders=True, headerParameters=headers)
    assert echoed["headers"]["x-one"] == "example-key"


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        ("Die Grüße aus München kosten für alle 5 € und sind schön.", "cp1252"),
        ("本日の東京の天気は晴れです。明日は雨が降るでしょう。", "shift_jis"),
        ('<?xml version="1.0" encoding="windows-1251"?><a>Да</a>', "cp1251"),
        ("Grüße", "utf-16"),
    ],
)
def test_text_without_a_charset_is_not_garbled(text, codec):
    assert Response(200, "OK", {}, text.encode(codec)).text() == text


@pytest.mark.parametrize(
    ("header", "name"),
    [
        (b"attachment; filename=price list (2).pdf", "price list (2).pdf"),
        (b"filename=a.pdf;", "a.pdf"),
        (b'Attachment;FileName="a;b \\"c\\".pdf"; size=3', 'a;b "c".pdf'),
        (b"attachment; filename*=UTF-8''%E2%82%AC%20rates.csv; filename=rates.csv", "€ rates.csv"),
        (b"attachment; filename*=iso-8859-1'de'M%E4rz.csv", "März.csv"),
        (b'attachment; filename="M%C3%A4rz.csv"', "März.csv"),
        (b'attachment; filename="M\xe4rz 100%.csv"', "März 100%.csv"),
        (b"inline", ""),
    ],
)
def test_a_download_keeps_its_name(header, name):
    assert download_name(decode_headers([(b"Content-Disposition", header)])["content-disposition"]) == name
