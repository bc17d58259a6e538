"""The files in deploy/ and examples/ load, as the commands that they start would load them."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from kovan.settings.config_file import load_config_file
from kovan.settings.runner import load_runner_settings

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def compose_variables():
    return yaml.safe_load((DEPLOY / "compose/compose.yaml").read_bytes())["services"]["runner"]["environment"]


def sidecar_variables():
    deployment, *_ = yaml.safe_load_all((DEPLOY / "kubernetes/n8n.yaml").read_bytes())
    (runner,) = deployment["spec"]["template"]["spec"]["initContainers"]
    return {variable["name"]: variable.get("value", "a secret") for variable in runner["env"]}


def chart_variables():
    values = yaml.safe_load((DEPLOY / "helm/values.yaml").read_bytes())
    variables = {variable["name"]: variable["value"] for variable in values["taskRunners"]["extraEnv"]}
    return variables | {"N8N_RUNNERS_AUTH_TOKEN": "a secret"}


@pytest.mark.parametrize("read", [compose_variables, sidecar_variables, chart_variables])
def test_every_variable_of_an_example_takes_effect(read, monkeypatch):
    variables = read()
    for name, value in variables.items():
        monkeypatch.setenv(name, value.removeprefix(f"${{{name}:-").removesuffix("}"))

    settings = load_runner_settings()

    assert {setting.name for setting in settings.in_force if setting.origin != "default"} >= set(variables)
    assert not settings.without_effect


def test_the_tenants_file_names_the_services_and_secrets_of_its_compose_file(tmp_path):
    services = yaml.safe_load((DEPLOY / "tenants/compose.yaml").read_bytes())["services"]
    for name in services.pop("runner")["secrets"]:
        (tmp_path / name).write_text(name)
    text = (DEPLOY / "tenants/config/kovan.toml").read_text()
    (tmp_path / "kovan.toml").write_text(text.replace("/run/secrets/", ""))

    tenants = load_config_file(tmp_path / "kovan.toml").tenants.values()

    assert {tenant.broker.url: tenant.broker.token for tenant in tenants} == {
        f"http://{name}:5679": service["secrets"][0]["source"] for name, service in services.items()
    }


def test_the_image_has_a_node_of_the_same_debian():
    image = dict(re.findall(r"(?m)^ARG (\w+)=(.*)", (ROOT / "Dockerfile").read_text()))

    assert image["NODE"].endswith("-" + image["BASE"].partition(":")[2])


def test_the_example_runs_both_languages():
    command = [sys.executable, "-m", "kovan", "run", ROOT / "examples/two-languages.json"]

    items = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    assert [item["json"] for item in items] == [
        {"month": "January", "total": 200},
        {"month": "February", "total": 345},
        {"month": "March", "total": 135},
    ]
