import asyncio
import json

import pytest

from kovan.errors import UsageError
from kovan.settings.service import running_settings, serving_settings
from kovan.settings.variables import Variables
from tests.support.served_workflows import assign, chain, node, webhook
from tests.support.serving import serving

REGION = assign(region="={{ $vars.region }}", url="={{ $execution.resumeUrl }}", own="={{ $json.webhookUrl }}")


async def test_the_variables_of_n8n_take_effect_or_are_named(tmp_path, backend):
    (tmp_path / "kovan.toml").write_text("[tenants.acme]\n")
    settings = {
        "KOVAN_CONFIG": str(tmp_path / "kovan.toml"),
        "KOVAN_VARS": '{"region": "eu"}',
        "KOVAN_VARS_ACME": '[{"id": "1", "key": "region", "value": "us"}]',
        "N8N_WEBHOOK_URL": "https://hooks.example",
        "N8N_ENDPOINT_WEBHOOK": "in/hooks",
        "N8N_ENDPOINT_WEBHOOK_WAIT": "go-on",
        "NODES_EXCLUDE": '["n8n-nodes-base.code"]',
        "N8N_LOG_LEVEL": "warn",
        "N8N_LOG_FORMAT": "json",
        "N8N_USER_MANAGEMENT_JWT_SECRET": "never-shown",
        "N8N_RUNNERS_ENABLED": "true",
        "NODE_FUNCTION_ALLOW_BUILTIN": "crypto",
    }
    waits = chain("w", webhook("w"), REGION, node("wait", resume="webhook", options={}))
    async with serving(tmp_path, [waits], start=False, **settings, **backend) as served:
        served.write(chain("v", webhook("v"), REGION), "acme")
        served.write(chain("c", webhook("c"), node("code", jsCode="return [];")))
        await served.start()
        assert "NODES_EXCLUDE" in (await served.api("GET", "workflows"))[1]["problems"]["c.json"][0]
        answer = (await served.request("POST", "/in/hooks/w"))[1]
        assert (answer["region"], answer["own"]) == ("eu", "https://hooks.example/in/hooks/w")
        assert answer["url"].startswith("https://hooks.example/go-on/")
        assert (await served.request("GET", answer["url"].removeprefix("https://hooks.example")))[0] == 200
        assert (await served.request("POST", "/in/hooks/acme/v"))[1]["region"] == "us"
        assert (await served.hook("w"))[0] == 404
    entries = [json.loads(line) for line in served.log.read_text().splitlines()]
    named = [each["setting"] for each in entries if each["event"] == "setting_without_effect"]
    assert named.count("N8N_USER_MANAGEMENT_JWT_SECRET") == named.count("N8N_RUNNERS_ENABLED") == 1 + served.queued
    assert not {"NODE_FUNCTION_ALLOW_BUILTIN", "N8N_WEBHOOK_URL", "DB_TYPE", "DB_POSTGRESDB_HOST"}.intersection(named)
    assert "never-shown" not in str(entries) and "info" not in {each["level"] for each in entries}


async def test_kovan_run_has_vars_and_only_the_included_types(tmp_path):
    async with serving(tmp_path, start=False, KOVAN_VARS='{"region": "eu"}') as served:
        path = served.write(chain("v", node("manualTrigger"), assign(region="={{ $vars.region }}")))
        assert json.loads((await served.command("run", "--quiet", str(path)))[1]) == [{"json": {"region": "eu"}}]
        served.environment["NODES_INCLUDE"] = '["n8n-nodes-base.manualTrigger"]'
        status, complaint = await served.command("run", str(path))
        assert status == 2 and "Node 'set': NODES_INCLUDE forbids" in complaint


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("KOVAN_API_TOKEN", "a", "openssl rand"),
        ("KOVAN_VARS", "region=eu", "a JSON object"),
        ("N8N_ENDPOINT_WEBHOOK", "executions/in", "outside `executions`"),
        ("N8N_ENDPOINT_WEBHOOK_WAIT", "webhook", "Change one"),
    ],
)
def test_a_bad_setting_is_refused_with_its_remedy(name, value, remedy):
    with pytest.raises(UsageError, match=f"{name}.*{remedy}"):
        running_settings(Variables({name: value})), serving_settings(Variables({name: value}))


async def test_guesses_get_429_and_a_log_line_and_lock_nobody_out(tmp_path):
    key = {"name": "key", "type": "httpHeaderAuth", "data": {"name": "x-key", "value": "right"}}
    guarded = webhook("in", authentication="headerAuth", extra={"credentials": {"httpHeaderAuth": {"name": "key"}}})
    settings = {"KOVAN_CREDENTIALS": json.dumps(key), "N8N_PROXY_HOPS": "1"}
    async with serving(tmp_path, [chain("in", guarded)], **settings) as served:

        async def statuses(address, method, path, headers=None, **options):
            headers = {"x-forwarded-for": address, **(headers or {})}
            calls = (served.request(method, path, headers=headers, **options) for _ in range(15))
            return {status for status, _ in await asyncio.gather(*calls)}

        assert await asyncio.gather(
            statuses("api", "GET", "/api/v1/executions", {"authorization": "Bearer a-guess"}),
            statuses("metrics", "GET", "/metrics", {"authorization": "Bearer a-guess"}),
            statuses("form", "POST", "/executions/sign-in", data={"token": "a-guess"}),
            statuses("cookie", "GET", "/executions/", {"cookie": "kovan_session=1.a-guess"}),
            statuses("hook", "POST", "/webhook/in", {"x-key": "a-guess"}),
        ) == [{401, 429}, {401, 429}, {403, 429}, {403, 429}, {403, 429}]
        assert await asyncio.gather(
            statuses("api", "GET", "/api/v1/executions", {"authorization": f"Bearer {served.token}"}),
            statuses("hook", "POST", "/webhook/in", {"x-key": "right"}),
        ) == [{200}, {200}]
    log = served.log.read_text()
    assert log.count("wrong_credentials") >= 2 and "a-guess" not in log
