import gzip
import json
import sys
from functools import partial

import brotli
import pytest
from aiohttp import web

from kovan_common.network.addresses import AddressPolicy, AddressRefused, ranges
from kovan_engine.errors import NodeError
from kovan_engine.http.client import HttpClient
from kovan_engine.http.messages import Request
from tests.http.mock import send
from tests.support.engines import shared_loop

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSORS = {"gzip": gzip.compress, "br": partial(brotli.compress, quality=1), "zstd": zstd.compress}
COMPRESSORS["x-gzip"] = gzip.compress
# These are only judged. Nothing is ever sent to them.
NEVER = ["169.254.169.254", "169.254.0.1", "fe80::1%eth0", "fd00:ec2::254", "100.100.100.200", "168.63.129.16"]
DISGUISED = ["::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::"]
PRIVATE = ["127.0.0.1", "0.0.0.0", "::1", "::", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1"]


def refusal(address, **policy):
    try:
        return AddressPolicy(**policy).check(address)
    except AddressRefused as refused:
        return str(refused)


@pytest.mark.parametrize("address", NEVER + DISGUISED)
def test_link_local_and_metadata_addresses_are_always_refused(address):
    assert "metadata" in refusal(address, allowed_ranges=ranges("0.0.0.0/0", "::/0"))


@pytest.mark.parametrize("address", [*PRIVATE, "::ffff:127.0.0.1", "::127.0.0.1", "224.0.0.1", "fec0::1"])
def test_private_addresses_are_refused_for_tenants_alone(address):
    assert refusal(address, public_only=False) is None
    assert "private" in refusal(address, public_only=True)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"])
def test_public_addresses_are_allowed(address):
    assert refusal(address, public_only=True) is None


@shared_loop
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
@pytest.mark.parametrize("by_proxy", [False, True])
async def test_a_tenant_reaches_no_loopback_server_by_any_name(serve, host, by_proxy):
    calls = []

    async def count(request):
        calls.append(request)
        return web.Response()

    origin = (await serve(count=count)).replace("127.0.0.1", host)
    with pytest.raises(NodeError, match="private or loopback"):
        await send(Request(url=f"{origin}/count", proxy=origin if by_proxy else None), public_only=True)
    assert calls == []


@shared_loop
async def test_each_hop_of_a_redirect_is_judged(serve, origin, monkeypatch):
    judged = []

    def allow_once(_, address):
        judged.append(address)
        if len(judged) > 1:
            raise AddressRefused("a refused address")

    monkeypatch.setattr(AddressPolicy, "check", allow_once)
    with pytest.raises(NodeError, match="a refused address"):
        await send(Request(url=f"{origin}/redirect/302?to={await serve()}/echo"))


@shared_loop
async def test_a_redirect_to_another_scheme_is_refused(origin):
    with pytest.raises(NodeError, match="Invalid URL"):
        await send(Request(url=f"{origin}/redirect/302?to=file:///nothing"))


@shared_loop
async def test_a_redirect_to_a_broken_url_is_a_failed_request(serve):
    async def astray(_):
        return web.Response(status=302, headers={"Location": "http://["})

    with pytest.raises(NodeError, match="redirected to an invalid URL"):
        await send(Request(url=f"{await serve(astray=astray)}/astray"))


@shared_loop
@pytest.mark.parametrize("encoding", COMPRESSORS)
async def test_a_response_is_decompressed_up_to_a_bound(serve, encoding):
    async def swollen(_):
        return web.Response(body=COMPRESSORS[encoding](bytes(8 << 20)), headers={"Content-Encoding": encoding})

    assert (await send(Request(url=f"{await serve(swollen=swollen)}/swollen"))).content == bytes(8 << 20)
    with pytest.raises(NodeError, match="limit of 1 MiB") as failure:
        await send(Request(url=f"{await serve(swollen=swollen)}/swollen"), response_mib=1)
    assert "KOVAN_HTTP_RESPONSE_MIB" in failure.value.description


@shared_loop
async def test_a_line_break_cannot_add_a_header(origin):
    echoed = await send(Request(url=f"{origin}/echo", headers={"x-one ": " 1\r\nx-two: 2\u200b\n"}))
    assert echoed.json()["headers"] == {"accept": "*/*", "x-one": "1x-two: 2"}
    with pytest.raises(NodeError, match="HTTP does not allow") as failure:
        await send(Request(url=f"{origin}/echo", headers={"x-one: 1\r\nx-two": "secret"}))
    assert "secret" not in str(failure.value.record())


@shared_loop
async def test_cookies_do_not_pass_from_one_request_to_the_next(origin):
    client, named = HttpClient(), origin.replace("127.0.0.1", "localhost")
    await client.send(Request(url=f"{named}/body/object?repeats"))
    echoed = await client.send(Request(url=f"{named}/echo"))
    await client.close()
    assert "cookie" not in json.loads(echoed.content)["headers"]


@shared_loop
async def test_a_proxy_carries_the_request(serve, origin):
    async def intercepted(request):
        return web.json_response(request.headers["host"])

    response = await send(Request(url=f"{origin}/proxied", proxy=await serve(proxied=intercepted)))
    assert response.json() == origin.removeprefix("http://")
