import json
import os
import subprocess
import sys

from kovan import Client
from tests.support.libraries import LIBRARIES

CODE = """
const zlib = require('zlib');
return [{
  text: require('cheerio').load('<p>a &amp; b</p>')('p').text(),
  part: require('lodash/get')({ a: [1] }, 'a[0]'),
  unpacked: zlib.gunzipSync(zlib.gzipSync('é')).toString(),
  process: typeof process,
}];
"""


def test_a_confined_worker_loads_the_operators_packages(tmp_path, worker_with_libraries):
    nodes = [
        {"name": "Start", "type": "n8n-nodes-base.manualTrigger", "typeVersion": 1, "parameters": {}},
        {"name": "Code", "type": "n8n-nodes-base.code", "typeVersion": 2, "parameters": {"jsCode": CODE}},
    ]
    connections = {"Start": {"main": [[{"node": "Code", "type": "main", "index": 0}]]}}
    export = tmp_path / "workflow.json"
    export.write_text(json.dumps({"nodes": nodes, "connections": connections}))
    settings = {"KOVAN_LIBRARIES": str(LIBRARIES), "NODE_FUNCTION_ALLOW_EXTERNAL": "cheerio,lodash"}

    printed = subprocess.check_output([sys.executable, "-m", "kovan", "run", export], env=os.environ | settings)

    assert json.loads(printed)[0]["json"] == {"text": "a & b", "part": 1, "unpacked": "é", "process": "undefined"}


def test_an_addon_is_not_charged_for_memory_that_it_only_reserves(worker_with_libraries):
    settings = {"KOVAN_LIBRARIES": str(LIBRARIES), "NODE_FUNCTION_ALLOW_EXTERNAL": "@napi-rs/canvas"}
    code = """const { width } = require('@napi-rs/canvas').createCanvas(8, 8);
        return [{ width, bytes: Buffer.alloc(300e6).length }];"""
    with Client(environment=settings) as client:
        assert client.run(code).rows == [{"width": 8, "bytes": 300_000_000}]
