"""Say what in n8n exports would not work on kovan. None of their code is run.

Each PATH is one workflow, a list of them, nodes copied from the editor, or a folder of such
.json files. To check a whole n8n instance:

    n8n export:workflow --backup --output=exports
    kovan check exports

The report names, by workflow, node and line: syntax errors, modules that are not allowed, not
installed or fail to load in a real sandbox, missing grants, and built-ins that do not exist. It
tells what the switch would break from what is broken on n8n too, and leaves out code that cannot
run. It judges by the settings that `kovan runner` would have here, and prints the settings and
the install commands that would allow the rest. Listed apart are code that works with another
result than in n8n, code that will run on Node, and node types and options that kovan's own engine
lacks, which do not matter when kovan is n8n's runner. --engine knows the installed integrations,
and also lists the credentials, sub-workflows and error workflows that are missing.

Exit status: 0 if all code would work, 1 if some would not (with --engine, also if the engine
lacks something), 2 if a file could not be read.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import uvloop
from rich.console import Console
from rich.progress import Progress

from kovan.check import output
from kovan.check.checker import Checker, export_files
from kovan.check.findings import Report
from kovan.check.javascript_code import JavaScriptInspector
from kovan.check.loading import Loader
from kovan.credentials.visitor import StoreVisitor
from kovan.embedded import Embedded
from kovan.errors import EXIT_USAGE, UsageError
from kovan.integrations.installed import use_installed
from kovan.settings.limits import LIMITS, limit_of
from kovan.settings.runner import load_runner_settings
from kovan.settings.service import running_settings
from kovan.settings.variables import Variables
from kovan_common.tasks.errors import TaskError
from kovan_engine.model.credentials import Credentials
from kovan_runner.config import Tenant

_FILES_WORTH_A_BAR = 20
# The inspection loads kovan's own modules to see what they hold, whatever the tenant may load.
_INSPECTING = {"N8N_RUNNERS_MODE": "internal", "NODE_FUNCTION_ALLOW_BUILTIN": "*", "KOVAN_CONFIG": ""}
# Packages load under the tenant's own limits, but with no connections.
_LOADING = {"KOVAN_NETWORK": "", "KOVAN_PYTHON_DIALECT": "full", "N8N_RUNNERS_TASK_TIMEOUT": "120"}
_TENANTS_OWN = ("memory_mib", "scratch_mib", "javascript_runtime", "node_packages", "python_stdlib", "python_packages")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="an export, or a folder of them")
    parser.add_argument("--json", action="store_true", help="print the whole report as JSON")
    parser.add_argument("--engine", action="store_true", help="list, and fail on, what kovan's own engine lacks")
    parser.add_argument("--config", metavar="FILE", help="judge by this kovan.toml")
    parser.add_argument("--tenant", metavar="NAME", help="judge by this tenant's settings")


def main(options: argparse.Namespace) -> int:
    config = load_runner_settings(options.config, only_tenants=[options.tenant] if options.tenant else ()).config
    if len(config.tenants) > 1:
        raise UsageError(f"Choose whose settings to judge by, with --tenant: {', '.join(config.tenants)}.")
    (tenant,) = config.tenants.values()
    files, variables = export_files(options.paths), Variables()
    use_installed(variables)
    credentials = uvloop.run(_credentials_of(tenant.name, variables)) if options.engine else None
    try:
        report = uvloop.run(_check(files, tenant, config.libraries, config.node, credentials))
    except TaskError as error:
        raise UsageError(f"The code could not be inspected: {error.message} `kovan doctor` says more.") from None
    if options.json:
        print(json.dumps(output.as_json(report, tenant, config.libraries), indent=2))
    else:
        print("\n".join(output.as_lines(report, tenant, config.libraries, engine=options.engine)))
    if report.unreadable:
        return EXIT_USAGE
    return any(each.fails_on_runner or (options.engine and each.has("engine")) for each in report.workflows)


async def _credentials_of(tenant: str, variables: Variables) -> Credentials:
    settings = running_settings(variables)
    credentials = Credentials(settings.credentials, os.environ, tenant)
    await StoreVisitor(variables, settings.home, tenant).load_into(credentials)
    return credentials


async def _check(
    files: list[Path], tenant: Tenant, libraries: str | None, node: str | None, credentials: Credentials | None
) -> Report:
    hidden = len(files) < _FILES_WORTH_A_BAR or not sys.stderr.isatty()
    environment = _environment(tenant, libraries) | {"KOVAN_NODE": node or ""}
    async with (
        Embedded(["javascript"], environment, wasm_alone=True) as javascript,
        Embedded(["python"], environment) as python,  # it starts only if there is something to load
    ):
        with Progress(console=Console(stderr=True), transient=True, disable=hidden) as progress:
            bar = progress.add_task("Checking", total=len(files))
            loader = Loader({"javascript": javascript, "python": python})
            checker = Checker(JavaScriptInspector(javascript, tenant, libraries), loader, tenant, credentials)
            return await checker.check(files, lambda: progress.advance(bar))


def _environment(tenant: Tenant, libraries: str | None) -> dict[str, str]:
    variables = _INSPECTING | _LOADING | {"KOVAN_LIBRARIES": libraries or ""}
    for key in _TENANTS_OWN:
        value = limit_of(tenant, key)
        variables[str(LIMITS[key].variable)] = ",".join(value) if isinstance(value, tuple) else str(value)
    return variables | {f"{name}_FILE": "" for name in variables}
