import json

import pytest

from kovan.errors import UsageError
from kovan.settings.config_file import load_config_file
from kovan.settings.runner import load_runner_settings, require_brokers
from kovan.settings.variables import HIDDEN

EXAMPLE = """\
[limits]
timeout_s = 30
slots = 4

[tenants.acme]
broker = "http://n8n-acme:5679"
token_file = "acme-token"
weight = 2
python_packages = ["pandas"]
"""


def load(path=None, **environment):
    return load_runner_settings(path, environment={name: str(value) for name, value in environment.items()})


def shown(settings, name):
    return next(setting for setting in settings.in_force if setting.name == name)


@pytest.fixture
def config(tmp_path):
    (tmp_path / "acme-token").write_text("s3cret\n")
    (path := tmp_path / "kovan.toml").write_text(EXAMPLE)
    return path


def test_the_defaults_are_those_of_n8ns_image():
    config = load(N8N_RUNNERS_AUTH_TOKEN="t").config
    tenant = config.tenants["default"]
    assert (config.shared_broker.url, config.health_port) == ("http://127.0.0.1:5679", 5680)
    assert (tenant.timeout_s, tenant.language_slots) == (60, {"javascript": 10, "python": 5})
    assert tenant.policy.timezone == "America/New_York"


def test_a_file_form_wins_and_a_secret_is_not_shown(config):
    settings = load(N8N_RUNNERS_AUTH_TOKEN="other", N8N_RUNNERS_AUTH_TOKEN_FILE=config.with_name("acme-token"))
    assert settings.config.shared_broker.token == "s3cret"
    assert shown(settings, "N8N_RUNNERS_AUTH_TOKEN").value == HIDDEN
    assert "s3cret" not in repr(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("N8N_RUNNERS_TASK_TIMEOUT", "nan"),
        ("N8N_RUNNERS_MAX_CONCURRENCY", "0"),
        ("N8N_RUNNERS_MAX_CONCURRENCY", "2.5"),
        ("N8N_RUNNERS_TASK_BROKER_URI", "ftp://n8n:5679"),
        ("N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT", "70000"),
        ("N8N_RUNNERS_AUTH_TOKEN_FILE", "/no/such/file"),
        ("N8N_RUNNERS_CONFIG_PATH", "/no/such/file"),
        ("GENERIC_TIMEZONE", "Mars/Olympus"),
        ("KOVAN_HELPERS", "httpRequests"),
        ("KOVAN_HTTP_HOSTS", "https://example.test"),
        ("KOVAN_LIBRARIES", "/no/such/folder"),
    ],
)
def test_a_bad_variable_is_refused_by_name(name, value):
    with pytest.raises(UsageError, match=name):
        load(**{name: value})


@pytest.mark.parametrize("written", ["Asia/Tokyo", "asia/tokyo", ":/usr/share/zoneinfo/Asia/Tokyo"])
def test_a_time_zone_is_read_as_people_write_it(written):
    assert load(TZ=written).config.tenants["default"].policy.process_timezone == "Asia/Tokyo"


@pytest.mark.parametrize("zone", ["localtime", "posixrules", "right/Europe/Berlin"])
def test_a_zone_that_only_the_host_knows_is_refused(zone):
    with pytest.raises(UsageError, match="TZ"):
        load(TZ=zone)


def test_a_variable_that_changes_nothing_is_reported():
    assert list(load(N8N_RUNNERS_INSECURE_MODE="true").without_effect) == ["N8N_RUNNERS_INSECURE_MODE"]


def test_a_misspelt_variable_is_reported_and_one_for_another_program_is_not():
    others = dict.fromkeys(("N8N_RUNNERS_TASK_REQUEST_TIMEOUT", "N8N_RUNNERS_MODE", "KOVAN_HOME", "KOVAN_PORT"), "1")
    reported = load(KOVAN_MEMORY_MB="64", KOVAN_HTTP_HOST="a.test", KOVAN_TASK_TIMEOUT="5", **others).without_effect
    assert {name: reason.split()[-1] for name, reason in reported.items()} == {
        "KOVAN_MEMORY_MB": "KOVAN_MEMORY_MIB?",
        "KOVAN_HTTP_HOST": "KOVAN_HTTP_HOSTS?",
        "KOVAN_TASK_TIMEOUT": "N8N_RUNNERS_TASK_TIMEOUT?",
    }


def test_the_launchers_file_sets_allow_lists_and_its_default_values_yield_to_variables(tmp_path):
    javascript = {"NODE_FUNCTION_ALLOW_BUILTIN": "crypto,zlib", "NODE_FUNCTION_ALLOW_EXTERNAL": "moment"}
    python = {"N8N_RUNNERS_STDLIB_ALLOW": "", "N8N_RUNNERS_EXTERNAL_ALLOW": "", "N8N_RUNNERS_TASK_TIMEOUT": "5"}
    runners = [
        {"runner-type": "javascript", "command": "node", "env-overrides": javascript},
        {"runner-type": "python", "env-overrides": python},
    ]
    (path := tmp_path / "n8n-task-runners.json").write_text(json.dumps({"task-runners": runners}))
    settings = load(
        N8N_RUNNERS_CONFIG_PATH=path,
        NODE_FUNCTION_ALLOW_BUILTIN="url",
        NODE_FUNCTION_ALLOW_EXTERNAL="lodash, ajv",
        N8N_RUNNERS_EXTERNAL_ALLOW="numpy",
    )
    tenant = settings.config.tenants["default"]
    assert (tenant.policy.node_builtins, tenant.policy.node_packages) == (("crypto", "zlib"), ("lodash", "ajv"))
    assert (tenant.policy.python_stdlib, tenant.policy.python_packages) == (("*",), ("numpy",))
    assert tenant.language_timeout_s == {"javascript": 60, "python": 5}
    assert "overrides the environment" in shown(settings, "NODE_FUNCTION_ALLOW_BUILTIN").origin


def test_a_tenants_table_lies_over_the_limits_and_those_over_the_variables(config):
    settings = load(config, N8N_RUNNERS_TASK_TIMEOUT=5, KOVAN_MEMORY_MIB=99, N8N_RUNNERS_AUTH_TOKEN="unused")
    (acme,) = settings.config.tenants.values()
    assert (acme.timeout_s, acme.language_timeout_s, acme.slots, acme.weight) == (30, {}, 4, 2)
    assert (acme.policy.memory_mib, acme.policy.python_packages, acme.broker.token) == (99, ("pandas",), "s3cret")
    assert settings.config.shared_broker is None
    assert "N8N_RUNNERS_AUTH_TOKEN" in settings.without_effect


def test_a_file_saved_on_windows_reads_the_same(config):
    clean = load_config_file(config).tenants
    config.write_bytes(b"\xef\xbb\xbf" + EXAMPLE.replace("\n", "\r\n").encode())
    assert load_config_file(config).tenants == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\n", "is empty"), (EXAMPLE.replace(" = ", "\u00a0= "), "no-break space"), (f"```\n{EXAMPLE}```", "Markdown")],
)
def test_a_file_that_was_pasted_badly_is_refused_with_the_cause(config, text, cause):
    config.write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_config_file(config)


def test_every_fault_in_the_file_is_named_by_its_field(config):
    config.write_text(
        """
        limit = 1
        [limits]
        timeout = 3
        slots = true
        [tenants.acme]
        broker = "http://n8n:5679"
        [tenants.globex]
        broker = "http://n8n:5679"
        token = "s3cret"
        python_dialect = "strict"
        [tenants.initech]
        token_file = "missing"
        """
    )
    with pytest.raises(UsageError) as refusal:
        load_config_file(config)
    faults = str(refusal.value).splitlines()[1:]
    assert [fault.split()[0] for fault in faults] == [
        "limit",
        "limits.timeout",
        "limits.slots",
        "tenants.acme.token_file",
        "tenants.globex.python_dialect",
        "tenants.initech.token_file",
        "tenants.globex.broker",
    ]
    assert "Did you mean limits.timeout_s?" in faults[1]
    assert "s3cret" not in str(refusal.value)


def test_a_tenant_whose_tasks_could_never_arrive_is_refused(config):
    config.write_text('[tenants.acme]\ntoken_file = "only-the-broker-has-this"')
    with pytest.raises(UsageError, match=r"tenants\.acme\.broker is missing"):
        require_brokers(load(config))
