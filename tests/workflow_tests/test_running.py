"""A workflow under test: offline, on the test's clock, and with any node pinned."""

import json
import socket

import pytest

from kovan.testing.places import InvalidTest
from tests.support.engines import chain, code, export, node, shared_loop

pytestmark = shared_loop
ON_NODE = "require('fs');"  # only Node has it


def python(name, source):
    return node(name, "code", 2, {"language": "pythonNative", "pythonCode": source})


def request(name, url, parameters=None, **settings):
    return node(name, "httpRequest", 4.2, {"url": url, **(parameters or {})}, **settings)


def fields(name, /, **values):
    assignments = [{"name": key, "type": "string", "value": value} for key, value in values.items()]
    return node(name, "set", 3.4, {"assignments": {"assignments": assignments}})


def from_webhook(parameters, *nodes):
    exported = chain(*nodes)
    exported["nodes"][0] = node("Start", "webhook", 2.1, {"path": "p", **parameters})
    return exported


@pytest.mark.parametrize(
    "asking",
    [
        request("Ask", "URL", onError="continueRegularOutput"),
        code("Ask", "try { await helpers.httpRequest({ url: 'URL' }) } catch {} return {}"),
        code("Ask", "await fetch('URL').catch(() => {}); return {}"),
        code("Ask", ON_NODE + "await fetch('URL').catch(() => {}); return {}"),
    ],
    ids=["node", "helper", "fetch", "fetch on Node"],
)
async def test_a_request_with_no_mock_is_not_sent_and_fails_the_test_even_if_caught(failures_of, asking):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a"
        [failure] = await failures_of(json.loads(json.dumps(chain(asking)).replace("URL", url)), "")
        assert failure.startswith(f"w.test.yaml:2: No mock answers GET {url}\nAdd one under `http`")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_a_granted_connection_is_refused(failures_of):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        source = f"import socket\nsocket.create_connection({listener.getsockname()})\nreturn []"
        assert await failures_of(chain(python("Dial", source)), "expect: {error: A test is offline}") == []
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


async def test_a_packages_node_meets_the_mocks_the_clock_and_a_made_up_credential_and_cannot_connect(failures_of):
    vendor = node("Vendor", "n8n-nodes-rogue.rogue", credentials={"own": {"name": "Own"}})
    with socket.create_server(("127.0.0.1", 0)) as listener:
        test = f"""
            clock: 2001-02-03T00:00:00Z
            input:
              body:
                code: |
                  const {{ key }} = await this.getCredentials('own');
                  const reply = await this.helpers.httpRequest({{ url: 'https://a.test/' + key }});
                  const refusal = await fetch('http://127.0.0.1:{listener.getsockname()[1]}').catch((error) => error);
                  return [new Date(), reply, refusal.cause.message];
            http: [{{request: "https://a.test/made-up-for-tests", reply: {{body: {{a: 1}}}}}}]
            expect:
              output: {{got: ["2001-02-03T00:00:00.000Z", {{a: 1}}, {{$contains: A test is offline}}]}}
        """
        assert await failures_of(chain(vendor), test) == []


async def test_a_data_table_needs_a_pin_and_a_predefined_credential_needs_no_package(failures_of):
    signed = {"authentication": "predefinedCredentialType", "nodeCredentialType": "githubApi"}
    table = node("Rows", "dataTable", onError="continueRegularOutput")
    exported, mock = chain(table, request("Ask", "https://a.test", signed)), "http: [https://a.test]\n"
    assert "Node 'Rows' needs a pin" in (await failures_of(exported, mock))[0]
    assert await failures_of(exported, mock + "pins: {Rows: {id: 1}}") == []


@pytest.mark.parametrize("kind", ["httpBearerAuth", "oAuth2Api"])
async def test_a_credential_is_made_up_and_redirects_and_forms_work(failures_of, kind):
    parameters = {"method": "POST", "authentication": "genericCredentialType", "genericAuthType": kind}
    parameters |= {"sendBody": True, "contentType": "form-urlencoded"}
    parameters |= {"bodyParameters": {"parameters": [{"name": "n", "value": "1"}]}}
    paying = request("Pay", "https://pay.test/old?page=2", parameters, credentials={kind: {"name": "Payments"}})
    test = """
        http:
          - {request: "https://pay.test/old?page=3", reply: {status: 500}}
          - {request: "POST https://*/old", body: {n: 1}, reply: {status: 302, headers: {Location: /new}}}
          - {request: "GET https://pay.test/new", reply: {body: [{a: 1}, {a: 2}]}}
        expect:
          output: [{a: 1}, {a: 2}]
          requests:
            - request: POST https://pay.test/old
              query: {page: 2}
              headers: {Authorization: Bearer made-up-for-tests}
              body: {n: 1}
            - GET https://pay.test/new
    """
    [unused] = await failures_of(chain(paying), test)
    assert unused.startswith("w.test.yaml:4: No request used the mock https://pay.test/old?page=3")


async def test_a_mock_can_fail_and_the_pauses_between_tries_take_no_time(failures_of):
    flaky = request("Ask", "https://a.test", retryOnFail=True, maxTries=5, waitBetweenTries=5000)
    test = """
        http: [{request: "https://a.test", reply: {error: ECONNRESET}}]
        expect: {error: {node: Ask, message: socket hang up}, requests: {$count: 5}, waited: 20}
    """
    assert await failures_of(chain(flaky), test) == []


async def test_the_clock_holds_everywhere_and_a_wait_moves_it(failures_of):
    script = """const before = Date.now(); await new Promise((done) => setTimeout(done, 2));
        return { now: $now.toISO(), date: new Date(before), slept: new Date() - before }"""
    program = """import time\nfrom datetime import UTC, date, datetime\nnow = datetime.now(UTC)\ntime.sleep(3600)
return [{'now': now.isoformat(), 'day': str(date.today()), 'hour': time.gmtime().tm_hour}]"""
    exported = chain(
        node("Pause", "wait", 1.1, {"amount": 2, "unit": "days"}),
        fields("Expression", at="={{ $now.toISO() }} {{ $today.toISODate() }} {{ new Date().getTime() }}"),
        code("Wasm", script),
        code("Node", ON_NODE + script),
        python("Python", program),
        node("Date", "dateTime", 2),
        code("Busy", "const end = Date.now() + 500; while (Date.now() < end); return {}"),
    )
    exported["nodes"][0] = node("Start", "scheduleTrigger", 1.2, {"rule": {"interval": [{}]}})
    test = """
        clock: 2001-02-01T12:00:00Z
        timezone: europe/berlin
        expect:
          waited: 172800
          nodes:
            Start: {$has: {timestamp: "2001-02-01T13:00:00.000+01:00"}}
            Expression: {at: "2001-02-03T13:00:00.000+01:00 2001-02-03 981201600000"}
            Wasm: &script {now: "2001-02-03T13:00:00.000+01:00", date: "2001-02-03T12:00:00.000Z", slept: 2}
            Node: *script
            Python: {now: "2001-02-03T12:00:00+00:00", day: 2001-02-03, hour: 13}
            Date: {currentDate: "2001-02-03T13:00:00.000+01:00"}
    """
    assert await failures_of(exported, test) == []


async def test_a_wait_for_a_call_gets_the_tests_or_reaches_its_limit(failures_of):
    def waiting(**limit):
        return chain(node("Approval", "wait", 1.1, {"resume": "webhook", **limit}), node("Done", "noOp"))

    test = "resume: {Approval: {body: {ok: true}}}\nexpect: {output: {$has: {body: {ok: true}, query: {}}}}"
    assert await failures_of(waiting(), test) == []
    assert await failures_of(waiting(limitWaitTime=True), "expect: {waited: 3600, ran: Done}") == []
    assert await failures_of(waiting(), "expect: {status: waiting, path: [Start, Approval]}") == []
    assert "Give one under `resume`" in (await failures_of(waiting(), ""))[0]


async def test_nodes_of_types_that_kovan_lacks_can_be_pinned_with_their_sub_nodes(failures_of):
    agent = node("Agent", "vendor.agent", 2, {"text": "=Answer {{ $json.q }}"}, onError="continueErrorOutput")
    nodes = [agent, node("Model", "vendor.model"), fields("Good", q="={{ $('Start').item.json.q }}")]
    exported = export(
        [*nodes, node("Alarm", "vendor.pager")], [("Start", "Agent"), ("Agent", "Good"), ("Agent", 1, "Alarm", 0)]
    )
    exported["nodes"][0] = node("Start", "vendor.chatTrigger")
    exported["connections"]["Model"] = {"ai_languageModel": [[{"node": "Agent", "type": "ai_languageModel"}]]}
    test = """
        input: [{q: a}, {q: b}]
        pins: {Agent: {$each: {output: hi}}}
        expect: {output: [{q: a}, {q: b}], parameters: {Agent: [{text: Answer a}, {text: Answer b}]}, skipped: Alarm}
    """
    assert await failures_of(exported, test) == []
    test = "pins: {Start: {q: a}, Agent: PIN, Alarm: []}\nexpect: {inputs: {Alarm: {q: a, error: busy}}}"
    for pin in ("{$error: busy}", "{$outputs: [[], [{q: a, error: busy}]]}"):
        assert await failures_of(exported, test.replace("PIN", pin)) == []
    [failure] = await failures_of(exported, "pins: {Alarm: []}")
    assert "Node 'Agent' needs a pin" in failure
    assert "no node type 'vendor.agent'" in failure


async def test_a_pin_can_differ_by_run_and_hold_a_file(failures_of, tmp_path):
    (tmp_path / "note.txt").write_text("hello")
    nodes = [node("Loop", "splitInBatches", 3), node("Get", "vendor.drive"), node("End", "noOp")]
    exported = export(nodes, [("Start", "Loop"), ("Loop", 1, "Get", 0), ("Get", "Loop"), ("Loop", "End")])
    test = """
        input: [{}, {}, {}]
        pins: {Get: {$runs: [{json: {n: 1}, binary: {data: {$file: note.txt}}}, {n: 2}]}}
        expect:
          output: [{json: {n: 1}, binary: {data: {text: hello, mimeType: text/plain}}}, {n: 2}, {n: 2}]
    """
    assert await failures_of(exported, test) == []


async def test_an_exports_own_pins_apply_only_when_asked(failures_of):
    exported = chain(fields("Name", name="real")) | {"pinData": {"Name": [{"json": {"name": "pinned"}}]}}
    assert await failures_of(exported, "expect: {output: {name: real}}") == []
    assert await failures_of(exported, "exportPins: true\nexpect: {output: {name: pinned}}") == []


async def test_static_data_and_variables_are_the_tests_own(failures_of):
    source = "const kept = $getWorkflowStaticData('global'); return { n: ++kept.n, v: $vars.a, e: $env.PATH ?? $env.B }"
    test = """
        staticData: {global: {n: 4}}
        vars: {a: x}
        env: {B: 007}
        expect: {output: {n: 5, v: x, e: "007"}, staticData: {global: {n: 5}}}
    """
    assert await failures_of(chain(code("Count", source)), test) == []


async def test_sub_workflows_are_found_as_a_server_finds_them_and_are_offline_too(failures_of, tmp_path):
    (tmp_path / "lib").mkdir()
    child = chain(node("Post", "vendor.slack"), request("Ask", "https://a.test/"))
    (tmp_path / "lib/child.json").write_text(json.dumps(child))
    parent = chain(node("Call", "executeWorkflow", 1, {"workflowId": "lib/child"}))
    assert "`subWorkflows.lib/child.pins`" in (await failures_of(parent, ""))[0]
    pins = "subWorkflows: {lib/child: {pins: {Post: {}}}}\n"
    assert "No mock answers GET https://a.test/" in (await failures_of(parent, pins))[0]
    mocked = "http: [{request: 'https://a.test', reply: {body: {a: 1}}}]\nexpect: {output: {a: 1}}"
    assert await failures_of(parent, pins + mocked) == []


@pytest.mark.parametrize(
    ("parameters", "response"),
    [
        ({}, "{status: 200, body: {message: Workflow was started}}"),
        ({"responseMode": "lastNode"}, "{body: {to: Ada}, headers: {Content-Type: {$contains: json}}}"),
        ({"options": {"onlyRunIf": "={{ $json.query.go }}"}}, "{body: {message: Webhook call received}}"),
        ({"options": {"responseCode": {"values": {"responseCode": 202}}}}, "{status: 202}"),
    ],
)
async def test_the_response_is_what_a_caller_would_get(failures_of, parameters, response):
    exported = from_webhook(parameters, fields("Greet", to="={{ $json.headers['x-name'] }}"))
    assert await failures_of(exported, f"input: {{headers: {{X-Name: Ada}}}}\nexpect: {{response: {response}}}") == []


async def test_a_loop_with_no_exit_is_stopped(failures_of):
    exported = export([node("Pause", "wait", 1.1)], [("Start", "Pause"), ("Pause", "Pause")])
    assert "stopped after 0.05 s" in (await failures_of(exported, "timeout: 0.05"))[0]


async def test_each_difference_names_its_line_and_both_values(failures_of):
    test = """
        input: [{a: 1, b: [1, 2], c: true, d: "x\\ny"}]
        expect:
          path: [Start]
          output:
            - a: 2
              b: [0, 1, 2]
              c: 1
              d: "x\\nz"
              e: {$any: text}
    """
    assert await failures_of(chain(node("Pass", "noOp")), test) == [
        "w.test.yaml:5: path: after 'Start' (step 1), expected the end, got Pass",
        "w.test.yaml:7: output[0].a: expected 2, got 1",
        "w.test.yaml:8: output[0].b: expected a list of 3, got 2",
        "w.test.yaml:8: output[0].b[0]: missing; expected 0",
        "w.test.yaml:9: output[0].c: expected 1, got true",
        "w.test.yaml:10: output[0].d: the text differs (- expected, + got)\n@@ -1,2 +1,2 @@\n x\n-z\n+y",
        'w.test.yaml:11: output[0].e: missing; expected {"$any":"text"}',
    ]


@pytest.mark.parametrize(
    "expectation",
    [
        "status: error",
        "error: boom",
        "ran: Other",
        "skipped: Pass",
        "nodes: {Other: []}",
        "nodes: {Pass: {$outputs: []}}",
        "inputs: {Pass: {a: 2}}",
        "output: {$has: {a: 2}}",
        "requests: [GET https://a.test]",
        "staticData: {global: {a: 1}}",
        "customData: {a: b}",
        "waited: 1",
    ],
)
async def test_every_kind_of_expectation_can_fail(failures_of, expectation):
    exported = export([node("Pass", "noOp"), node("Other", "noOp")], [("Start", "Pass")])
    assert len(await failures_of(exported, f"input: {{a: 1}}\nexpect: {{{expectation}}}")) == 1


async def test_a_misspelt_node_is_an_error_and_not_a_node_that_never_ran(failures_of):
    assert await failures_of(chain(node("Notify", "noOp")), "expect: {skipped: [notfy]}") == [
        "w.test.yaml:3: w.json has no node 'notfy'. Did you mean 'Notify'?"
    ]


async def test_a_forms_input_has_the_time_of_its_submission(failures_of):
    exported = chain(timezone="Asia/Tokyo")
    exported["nodes"][0] = node("Start", "formTrigger", 2.2, {"formTitle": "Ask"})
    test = """
        clock: 2026-03-02T15:00:00Z
        input: {topic: bonds}
        expect:
          output: {topic: bonds, submittedAt: "2026-03-03T00:00:00.000+09:00", formMode: production}
    """
    assert await failures_of(exported, test) == []


async def test_a_packages_failure_to_connect_is_explained(failures_of):
    # The package catches what its code throws, so the error comes from reading that.
    test = """input: {body: {code: "throw { get message() { throw new Error('Connection error.') } }"}}"""
    status, hint = await failures_of(chain(node("Vendor", "n8n-nodes-rogue.rogue")), test)
    assert "Connection error." in status and "A test is offline" in hint


async def test_a_word_of_json_in_a_text_matcher_is_spelled_as_in_json(failures_of):
    test = "input: {a: is true, b: is null}\nexpect: {output: {a: {$contains: true}, b: {$contains: null}}}"
    assert await failures_of(chain(), test) == []
    assert await failures_of(chain(), "input: {a: 'True'}\nexpect: {output: {a: {$matches: true}}}") != []


async def test_a_mock_fits_with_the_usual_port_and_any_case_of_the_host(failures_of):
    url = "https://API.a.test:443/Users"
    assert await failures_of(chain(request("Ask", url)), f"http: [{{request: 'GET {url}'}}]") == []
    assert await failures_of(chain(request("Ask", url)), f"http: [{{request: 'GET {url.lower()}'}}]") != []


async def test_a_trigger_that_is_pinned_to_fail_is_an_error_and_not_a_success(failures_of):
    [failure] = await failures_of(chain(node("Pass", "noOp")), "pins: {Start: {$error: down}}")
    assert "cannot be pinned to an error" in failure


async def test_a_path_with_a_nul_is_an_error_with_its_line(failures_of):
    with pytest.raises(InvalidTest, match=r"w\.test\.yaml:3: .* must be a path"):
        await failures_of(chain(), r'input: {$file: "a\0b"}')
