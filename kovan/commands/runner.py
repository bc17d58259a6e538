"""Run JavaScript and Python Code tasks for n8n, or for kovan's own broker.

It stands in for the n8nio/runners image and reads the same variables. Each may
also be given as NAME_FILE, the path of a file that holds the value.

connecting:
  N8N_RUNNERS_AUTH_TOKEN        the secret that n8n has too (required)
  N8N_RUNNERS_TASK_BROKER_URI   n8n's broker (http://127.0.0.1:5679); https for TLS

limits of a task:
  N8N_RUNNERS_TASK_TIMEOUT      seconds (60)
  N8N_RUNNERS_MAX_CONCURRENCY   tasks at once, per language (JavaScript 10, Python 5)
  KOVAN_MEMORY_MIB              memory (1024, at most half of the container's)
  KOVAN_OUTPUT_MIB              size of the result (256)

what code may use (lists with commas; * allows all):
  NODE_FUNCTION_ALLOW_BUILTIN   Node's modules (*)
  NODE_FUNCTION_ALLOW_EXTERNAL  npm packages (moment)
  KOVAN_LIBRARIES               the folder that npm installed further packages in
  N8N_RUNNERS_STDLIB_ALLOW      Python's standard modules (*)
  N8N_RUNNERS_EXTERNAL_ALLOW    Python packages (none)
  KOVAN_HELPERS                 helpers.* calls (*)
  KOVAN_HTTP_HOSTS              hosts that those calls may reach (*)
  KOVAN_JAVASCRIPT_RUNTIME      auto, wasm or node (auto, if Node is installed)
  KOVAN_NETWORK                 hosts that code itself may connect to (none)
  GENERIC_TIMEZONE              for workflows that name no zone (America/New_York)

watching (N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT, 5680):
  /healthz                      the process is alive
  /healthz/readiness            a broker is connected and tasks are taken
  /metrics                      for Prometheus; named tenants need KOVAN_PAGE_TOKEN
  /                             the runner page, if KOVAN_PAGE_TOKEN is set
  Logs are JSON lines on standard error (N8N_RUNNERS_LAUNCHER_LOG_LEVEL, info).

signals:
  SIGTERM   take tasks until the broker drains or closes, or for at most
            N8N_RUNNERS_GRACEFUL_SHUTDOWN_TIMEOUT (30 s); finish them; exit
  SIGINT    take no more tasks, finish those that run, exit
  again     end running tasks with an error, and exit
  SIGHUP    read the config file and token files again

exit status:
  0 after a signal, 1 if sandboxes cannot be confined here, 2 for a bad setting

examples:
  N8N_RUNNERS_AUTH_TOKEN=secret kovan runner
  kovan runner --config kovan.toml --tenants acme,globex python

docs/settings.md has every setting, and docs/tenants.md describes kovan.toml.
"""

import argparse
import gc
import os

from kovan_sandboxes.fork_server import launch

_LANGUAGES = ("javascript", "python")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "languages", nargs="*", type=_language, metavar="LANGUAGE", help="javascript, python (default: both)"
    )
    parser.add_argument("--config", metavar="FILE", help="tenants and limits (default: KOVAN_CONFIG, or none)")
    parser.add_argument("--tenants", metavar="NAMES", default="", help="serve only these, separated by commas")
    # For kovan's own commands, which start a runner as their child.
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--wasm-alone", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--offline", action="store_true", help=argparse.SUPPRESS)


def main(options: argparse.Namespace) -> int:
    parent = os.getppid() if options.child else None
    languages = tuple(dict.fromkeys(options.languages)) or _LANGUAGES
    wasm_alone = options.child and options.wasm_alone
    # The fork servers load while the runner does. JavaScript's needs a setting, which a file may hold.
    if "javascript" in languages and not (
        options.config or os.environ.keys() & {"KOVAN_CONFIG", "KOVAN_LIBRARIES_FILE"}
    ):
        launch.start_ahead("javascript", os.environ.get("KOVAN_LIBRARIES"), wasm_alone=wasm_alone)
    if "python" in languages:
        launch.start_ahead("python")

    gc.disable()  # imports leave almost no garbage. `serve` turns the collector on again
    from kovan.sidecar import serve

    return serve(
        options.config, languages, options.tenants, parent=parent, wasm_alone=wasm_alone, offline=options.offline
    )


def _language(name: str) -> str:
    if name not in _LANGUAGES:
        raise argparse.ArgumentTypeError(f"{name!r} is neither javascript nor python")
    return name
