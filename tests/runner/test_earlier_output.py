import json
import os
import subprocess
import sys


def test_earlier_nodes_keep_their_output_when_a_task_passes_its_memory(tmp_path):
    def node(name, kind, **parameters):
        return {
            "name": name,
            "type": f"n8n-nodes-base.{kind}",
            "typeVersion": 1 + bool(parameters),
            "parameters": parameters,
        }

    nodes = [
        node("Start", "manualTrigger"),
        node("Earlier", "code", jsCode="return [{ kept: true }]"),
        node("Hog", "code", language="pythonNative", pythonCode="return b'x' * 2**30"),
    ]
    edges = {"Start": "Earlier", "Earlier": "Hog"}
    connections = {
        source: {"main": [[{"node": target, "type": "main", "index": 0}]]} for source, target in edges.items()
    }
    (path := tmp_path / "workflow.json").write_text(json.dumps({"nodes": nodes, "connections": connections}))
    command = [sys.executable, "-m", "kovan", "run", path, "--execution"]
    ended = subprocess.run(command, env=os.environ | {"KOVAN_MEMORY_MIB": "64"}, capture_output=True)
    record = json.loads(ended.stdout)["data"]["resultData"]
    assert "KOVAN_MEMORY_MIB" in record["error"]["message"]
    assert record["runData"]["Earlier"][0]["data"]["main"][0][0]["json"] == {"kept": True}
