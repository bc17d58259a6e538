"""Check that n8n's Postgres, MySQL, Redis, MongoDB and Send Email nodes work confined, against real servers.

    python -m bench.peer.check_drivers [NAME...]

PEER_DIR is where bench/peer/install-n8n put n8n. Missing servers are installed from conda-forge.
Each workflow runs twice in one engine, so that the second run meets the connections that the first has kept.
"""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import pairwise

from bench.peer.installed import peer_settings
from kovan import Engine
from kovan.workflows import WorkflowFailed
from tests.support.listeners import listening, mail
from tests.support.programs import run
from tests.support.servers import Postgres, Redis, Server

TEXT = 'it\'s "ünï" 😀'


class MySql(Server):
    name, package = "mysqld", "mysql-server"

    def __init__(self):
        super().__init__()
        self.common = ["--no-defaults", f"--datadir={self.folder}/data", *(["--user=root"] * (os.geteuid() == 0))]
        run(self.program, *self.common, "--initialize-insecure", **self.options)
        user = f"CREATE USER kovan IDENTIFIED BY '{self.password}';"
        (self.folder / "start.sql").write_text(f"CREATE DATABASE shop;\n{user}\nGRANT ALL ON shop.* TO kovan;\n")

    def command(self):
        places = [f"--socket={self.folder}/socket", f"--init-file={self.folder}/start.sql"]
        return [self.program, *self.common, *places, "--bind-address=127.0.0.1", f"--port={self.port}", "--mysqlx=OFF"]


class MongoDb(Server):
    name, package = "mongod", "mongodb"

    def command(self):
        return [self.program, f"--dbpath={self.folder}", "--bind_ip=127.0.0.1", f"--port={self.port}", "--nounixsocket"]


def sql_steps(kind, version, placeholder):
    def query(text, **options):
        return kind, version, {"operation": "executeQuery", "query": text, "options": options}

    values = "={{ [$('Start').item.json.text] }}"
    return [
        query("CREATE TABLE IF NOT EXISTS notes (text varchar(50))"),
        query(f"INSERT INTO notes VALUES ({placeholder})", queryReplacement=values),
        query("SELECT DISTINCT text FROM notes"),
    ]


def login(server, **more):
    return {"host": "localhost", "port": server.port, "password": server.password, **more}


# Each gives a credential's type and data, the nodes to run in a row, and a test of the last one's output.


@contextmanager
def postgres():
    with Postgres() as server:
        credential = login(server, user="kovan", database="postgres")
        yield "postgres", credential, sql_steps("postgres", 2.6, "$1"), lambda found: found == [{"text": TEXT}]


@contextmanager
def mysql():
    with MySql() as server:
        credential = login(server, user="kovan", database="shop")
        yield "mySql", credential, sql_steps("mySql", 2.5, "$1"), lambda found: found == [{"text": TEXT}]


@contextmanager
def redis():
    steps = [
        ("redis", 1, {"operation": "set", "key": "note", "value": "={{ $json.text }}", "keyType": "string"}),
        ("redis", 1, {"operation": "get", "key": "note", "propertyName": "text"}),
    ]
    with Redis() as server:
        yield "redis", login(server), steps, lambda found: found == [{"text": TEXT}]


@contextmanager
def mongodb():
    steps = [
        ("mongoDb", 1.2, {"operation": "insert", "collection": "notes", "fields": "text"}),
        ("mongoDb", 1.2, {"operation": "find", "collection": "notes", "options": {"limit": 1}}),
    ]
    with MongoDb() as server:
        address = f"mongodb://localhost:{server.port}"
        credential = {"configurationType": "connectionString", "connectionString": address, "database": "shop"}
        yield "mongoDb", credential, steps, lambda found: [each["text"] for each in found] == [TEXT]


@contextmanager
def email():
    message = {"fromEmail": "a@example.com", "toEmail": "b@example.com", "subject": "Hi", "html": "<p>Hello</p>"}
    with listening(mail) as server:
        credential = {"host": "localhost", "port": server.port, "secure": False, "disableStartTls": True}
        steps = [("emailSend", 2.1, message)]
        yield "smtp", credential, steps, lambda found: found[0]["accepted"] == ["b@example.com"]


DRIVERS = {driver.__name__: driver for driver in (postgres, mysql, redis, mongodb, email)}


def workflow_of(steps, credential_type):
    nodes = [{"name": "Start", "type": "n8n-nodes-base.manualTrigger", "typeVersion": 1, "parameters": {}}]
    for number, (kind, version, parameters) in enumerate(steps):
        node = {"name": f"Step {number}", "type": f"n8n-nodes-base.{kind}", "typeVersion": version}
        nodes.append(node | {"parameters": parameters, "credentials": {credential_type: {"id": "1", "name": "Own"}}})
    links = {a["name"]: {"main": [[{"node": b["name"], "type": "main", "index": 0}]]} for a, b in pairwise(nodes)}
    return {"name": "Drivers", "nodes": nodes, "connections": links}


async def check(name):
    with DRIVERS[name]() as (kind, data, steps, is_right):
        os.environ["KOVAN_CREDENTIALS"] = json.dumps({"id": "1", "name": "Own", "type": kind, "data": data})
        async with Engine() as engine:
            for attempt in ("first", "second"):
                began = time.monotonic()
                try:
                    done = await engine.run(workflow_of(steps, kind), [{"text": TEXT}])
                except WorkflowFailed as failure:
                    print(f"FAIL {name}, {attempt} run: {failure}")
                    return False
                if not is_right(found := [item["json"] for item in done.output]):
                    print(f"FAIL {name}, {attempt} run: it gave {found}")
                    return False
                print(f"ok   {name}, {attempt} run, {time.monotonic() - began:.3f} s")
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(DRIVERS), metavar="NAME", help=", ".join(DRIVERS))
    names, peer = parser.parse_args().names, peer_settings()
    os.environ["KOVAN_INTEGRATIONS"] = peer["KOVAN_INTEGRATIONS"]
    os.environ.setdefault("KOVAN_NODE", peer["KOVAN_NODE"])
    with tempfile.TemporaryDirectory() as os.environ["KOVAN_HOME"]:
        passed = [asyncio.run(check(name)) for name in names]
    sys.exit(not all(passed))
