"""How the requests of several items are started, and which parameters count."""

import asyncio

from aiohttp import web

from kovan_engine.workflow import Workflow
from tests.support.engines import chain, node, shared_loop


@shared_loop
async def test_requests_overlap_and_results_keep_the_items_order(engine, serve):
    all_there = asyncio.Barrier(3)

    async def meet(request):
        await all_there.wait()
        return web.json_response(dict(request.query))

    call = node("Call", "httpRequest", 4.2, {"url": f"={await serve(meet=meet)}/meet?n={{{{ $json.n }}}}"})
    run = await engine.run(chain(call), [{"n": n} for n in "abcdef"])
    assert [item["json"]["n"] for item in run.output] == list("abcdef")


@shared_loop
async def test_nothing_is_sent_after_an_item_whose_parameters_fail(engine, serve):
    seen = []

    async def note(request):
        seen.append(request.query_string)
        return web.json_response({})

    url = f"{await serve(note=note)}/note"
    batching = {"batching": {"batch": {"batchSize": 1, "batchInterval": 1}}}
    call = node("Call", "httpRequest", 4.2, {"url": "={{ $json.url }}", "options": batching})
    run = await engine.run(chain(call), [{"url": each} for each in (f"{url}?1", "none", f"{url}?3")], check=False)
    assert (seen, run.error["context"]) == (["1"], {"itemIndex": 1})


def test_stale_parameters_are_dropped():
    stale = {"jsonBody": "={{ 1 + 1 }}", "requestMethod": "PUT", "options": {"splitIntoItems": True, "gone": 1}}
    workflow = Workflow.parse(chain(node("Call", "httpRequest", 4.2, {"url": "http://127.0.0.1/"} | stale)))
    assert workflow.types["Call"].parameters == {"url": "http://127.0.0.1/", "authentication": "none", "options": {}}
