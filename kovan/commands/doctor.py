"""Try each confinement promise on this host, and show the settings in force.

Real sandboxes (wasm, Node and Python) try to reach a file, a variable, a listener and a
process that this command sets up for them. Nothing else is touched. The compiled
JavaScript engine is cached on the way, so the runner's next start is quicker. Each Python
package that is allowed by name is imported as a task would import it.

Run it where the runner runs, with the runner's variables and config file.
The exit status is 0 when every promise holds and every package loads, 1 when not, and 2 for a bad setting.
"""

import argparse
import json
import os
import platform
from functools import partial
from typing import Any

import uvloop

from kovan.errors import UsageError
from kovan.settings.runner import RunnerSettings, load_runner_settings
from kovan_sandboxes.doctor import packages
from kovan_sandboxes.doctor.examination import PROMISES, examine
from kovan_sandboxes.fork_server.client import ForkServer, ForkServerError
from kovan_sandboxes.protocol.frames import Policy
from kovan_sandboxes.protocol.startup import Language

_LANGUAGES: tuple[Language, ...] = ("javascript", "node", "python")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the kovan.toml that the runner is given")
    parser.add_argument("--json", action="store_true", help="print the findings as one JSON object")


def main(options: argparse.Namespace) -> int:
    settings = load_runner_settings(options.config)
    try:
        findings = uvloop.run(_findings(settings))
    except OSError as error:
        raise UsageError(f"The canaries could not be set up: {error}. Set TMPDIR to a writable folder.") from None
    print(json.dumps(findings, indent=2, default=str) if options.json else _as_text(findings))
    return 0 if findings["ok"] else 1


async def _findings(settings: RunnerSettings) -> dict[str, Any]:
    host: dict[str, Any] = {"system": f"{platform.system()} {platform.release()}", "machine": platform.machine()}
    host |= {"python": platform.python_version(), "user": os.getuid(), "seccomp": None, "landlock": None}
    promises, refusals = [], {}
    config = settings.config
    on_node = [tenant.policy for tenant in config.tenants.values() if tenant.policy.javascript_runtime != "wasm"]
    host["node"] = config.node if on_node else None
    for language in _LANGUAGES:
        if language == "node" and not on_node:
            continue
        try:
            memory_mib = (on_node[0] if on_node else Policy()).memory_mib
            report, breaches = await examine(language, config.libraries, node=config.node, memory_mib=memory_mib)
        except ForkServerError as error:
            refusals[language] = str(error)
            continue
        host |= {"seccomp": report.seccomp, "landlock": report.landlock}
        if language == "python":
            host |= {"scratch_place": report.scratch_place, "no_scratch": report.no_scratch}
        promises += [
            {"name": name, "language": language, "promise": PROMISES[name], "holds": not could, "could": could}
            for name, could in breaches.items()
        ]
    listed = packages.listed(tenant.policy for tenant in settings.config.tenants.values())
    start = partial(ForkServer.start, "python")
    faults = {name: await packages.why_not_loading(name, policy, start) for name, policy in listed.items()}
    confined = not refusals and all(promise["holds"] for promise in promises)
    return {
        "ok": confined and not any(faults.values()),
        "confined": confined,
        "packages": [{"name": name, "loads": not fault, "reason": fault} for name, fault in faults.items()],
        "host": host,
        "promises": promises,
        "refusals": refusals,
        "settings": [setting._asdict() for setting in settings.in_force],
        "without_effect": settings.without_effect,
    }


def _as_text(findings: dict[str, Any]) -> str:
    host, promises = findings["host"], findings["promises"]
    lines = [f"{host['system']} on {host['machine']}, Python {host['python']}, user {host['user']}"]
    if host["seccomp"]:
        files = f"Landlock ABI {host['landlock']}" if host["landlock"] else "no Landlock, so sandboxes open no file"
        lines.append(f"seccomp, {files}")
        if host.get("scratch_place"):
            lines.append(f"Scratch folders are in {host['scratch_place']}")
        elif host.get("no_scratch"):
            lines.append(f"No scratch folder, because {host['no_scratch']}")
        lines.append(f"Node is {host['node']}" if host["node"] else "Node is not used: JavaScript runs only in wasm")
        verdicts = {(found["name"], found["language"]): "ok" if found["holds"] else "FAILED" for found in promises}
        rows = [[text, *(verdicts.get((name, one), "-") for one in _LANGUAGES)] for name, text in PROMISES.items()]
        lines += ["", *_table(["A sandbox", *_LANGUAGES], *rows)]
    rows = [[setting["name"], _shown(setting["value"]), setting["origin"]] for setting in findings["settings"]]
    lines += ["", *_table(["Setting", "Value", "Origin"], *rows)]
    lines += [f"{name} has no effect: {reason}." for name, reason in findings["without_effect"].items()]
    lines += ["", *findings["refusals"].values()]
    lines += [
        f"A {found['language']} sandbox could {', '.join(found['could'])}." for found in promises if found["could"]
    ]
    lines += [
        f"The package {found['name']} " + ("loads." if found["loads"] else f"cannot load: {found['reason']}")
        for found in findings["packages"]
    ]
    lines.append("Every promise holds." if findings["confined"] else "Do not run untrusted code on this host.")
    return "\n".join(lines)


def _shown(value: object) -> str:
    if isinstance(value, tuple | list):
        return ", ".join(value) or "(none)"
    return "(unset)" if value is None else str(value)


def _table(*rows: list[str]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
