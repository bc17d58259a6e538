"""The files in deploy/queue, as far as they can be checked without a container engine."""

import secrets
from pathlib import Path

import pytest
import yaml

from kovan.settings.encryption import key_source
from kovan.settings.queue import postgres_address, redis_address, worker_settings
from kovan.settings.service import running_settings, serving_settings
from kovan.settings.variables import Variables
from tests.support.backends import shared_postgres

FOLDER = Path(__file__).parents[2] / "deploy" / "queue"
COMPOSE = yaml.safe_load((FOLDER / "compose.yaml").read_text())
OBJECTS = {
    (each["kind"], each["metadata"]["name"]): each
    for each in yaml.safe_load_all((FOLDER / "kubernetes.yaml").read_text())
}
WORKER = OBJECTS["Deployment", "kovan-worker"]["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize(
    "environment",
    [
        COMPOSE["services"]["worker"]["environment"],
        OBJECTS["ConfigMap", "kovan"]["data"] | {each["name"]: each["value"] for each in WORKER["env"]},
    ],
)
def test_kovan_reads_and_accepts_every_variable(environment, tmp_path):
    given = {name.removesuffix("_FILE"): text.rpartition(":-")[2].rstrip("}") for name, text in environment.items()}
    variables = Variables(given | {"KOVAN_ENCRYPTION_KEY": secrets.token_hex(32)})  # the operator makes it
    assert key_source(variables, tmp_path)
    for read in (postgres_address, redis_address, worker_settings, running_settings, serving_settings):
        assert read(variables)
    assert set(given) <= set(variables.in_force)


def test_the_scalers_query_runs_on_the_schema():
    [trigger] = OBJECTS["ScaledObject", "kovan-worker"]["spec"]["triggers"]
    shared_postgres().sql("CREATE DATABASE scaled TEMPLATE migrated")
    assert shared_postgres().sql(trigger["metadata"]["query"], database="scaled") == [(0,)]
