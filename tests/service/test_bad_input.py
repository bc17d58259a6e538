"""Requests and workflows that are malformed or too large fail alone, and with a message."""

from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import eventually, serving

JSON = {"content-type": "application/json"}
FORM = {"content-type": "multipart/form-data; boundary=b"}


def tenfold(name):
    fields = [{"name": f"copy{number}", "value": "={{ $json }}"} for number in range(10)]
    return node("set", name, 1, {"onError": "continueRegularOutput"}, keepOnlySet=True, values={"string": fields})


async def test_nodes_that_multiply_shared_data_fail_and_earlier_output_is_kept(tmp_path):
    rows = [{"name": f"copy{number}", "value": "={{ $json }}"} for number in range(1000)]
    thousandfold = node("set", "thousandfold", 1, keepOnlySet=True, values={"string": rows})
    workflow = chain("grows", webhook("grows"), tenfold("tenfold"), thousandfold, tenfold("never"))
    async with serving(tmp_path, [workflow]) as served:
        assert (await served.hook("grows", "x" * 500_000))[0] == 500
        record = await served.reaches("grows", "error")
    assert "more than 256 MiB" in record["error"] and record["lastNode"] == "thousandfold"
    assert "data" in record["data"]["resultData"]["runData"]["tenfold"][0]


async def test_bad_requests_get_a_message_and_leave_nothing_in_the_log(tmp_path):
    status = {"responseCode": {"values": {"responseCode": "={{ $json.body }}"}}}
    workflows = [chain("in", webhook("in", "onReceived")), chain("status", webhook("status", options=status))]
    field = b'--b\r\ncontent-disposition: form-data; name="a"\r\n\r\n%b\r\n--b--' % (b"x" * 200_000)
    async with serving(tmp_path, workflows, N8N_PAYLOAD_SIZE_MAX="0.1") as served:
        for path, body, headers, expected, words in (
            ("in", b"a-b", {"content-type": "text/plain; charset=punycode"}, 422, "charset"),
            ("in", b"\r\n" * 30_000, FORM, 400, "malformed"),
            ("in", field, FORM, 413, "N8N_PAYLOAD_SIZE_MAX"),
            ("status", b'"%b"' % (b"9" * 5000), JSON, 500, "200 to 999"),
        ):
            found, answer = await served.request("POST", f"/webhook/{path}", data=body, headers=headers)
            assert found == expected and words in str(answer)
        for depth in range(940, 1000, 3):
            found, _ = await served.request("POST", "/webhook/in", data="[" * depth + "]" * depth, headers=JSON)
            assert found in (200, 422)
        odd_name = {"content-type": "image/png", "content-disposition": "attachment; secret="}
        assert (await served.request("POST", "/webhook/in", data=b"x", headers=odd_name))[0] == 200
        assert (await served.hook("in", headers={"authorization": "secret" * 5000}))[0] == 400
        assert (await served.request("POST", "/executions/sign-in", data=b"--b\r\n--b\r\n", headers=FORM))[0] == 403
    log = served.log.read_text()
    assert "Traceback" not in log and "secret" not in log


async def problem_of(served, file):
    async def found():
        return (await served.api("GET", "workflows"))[1]["problems"].get(file)

    return (await eventually(found))[0]


async def test_an_edit_cannot_take_a_live_path_and_leaves_its_earlier_version_live(tmp_path):
    async with serving(tmp_path, [chain(name, webhook(name), assign(v=name)) for name in "ab"]) as served:
        served.write(chain("a", webhook("b"), assign(v="edited")))
        assert "is taken" in await problem_of(served, "a.json")
        assert [await served.hook(path) for path in "ab"] == [(200, {"v": "a"}), (200, {"v": "b"})]


async def test_a_trigger_whose_expression_never_ends_holds_up_no_other_file(tmp_path):
    async with serving(tmp_path, [chain("a", webhook("a"), assign(v=1))]) as served:
        served.write(chain("stuck", webhook("={{ (() => { while (true); })() }}")))
        served.write(chain("sum", webhook("={{ 1 + 1 }}"), assign(v=2)))
        assert "not given a result" in await problem_of(served, "stuck.json")

        async def is_live():
            return await served.hook("2") == (200, {"v": 2})

        await eventually(is_live)
