"""Serve a folder of n8n workflow exports: webhooks, schedules and waits that survive a kill, and an API.

Every *.json file in the folder is live, unless it is a draft, inactive or archived, and is read again when it changes.
State is kept in SQLite, or with DB_TYPE=postgresdb in PostgreSQL. With EXECUTIONS_MODE=queue, `kovan worker` runs the
executions (docs/queue.md).

  KOVAN_HOME                        state, the API's token and credentials (~/.local/state/kovan)
  N8N_LISTEN_ADDRESS, N8N_PORT      where to listen (127.0.0.1, 5678)
  N8N_WEBHOOK_URL                   the address by which callers reach this server
  GENERIC_TIMEZONE                  the time zone of workflows that name none (America/New_York)
  N8N_CONCURRENCY_PRODUCTION_LIMIT  executions that run at once, for each tenant (1000)
  EXECUTIONS_DATA_MAX_AGE           hours for which finished executions are kept (336)

All settings are shown at the start, and explained in docs/serve.md.
"""

import argparse
import gc
import os
from contextlib import closing
from pathlib import Path

from kovan.embedded import Embedded
from kovan.errors import UsageError
from kovan.settings.listening import listen
from kovan.settings.service import ENGINE_SECRETS, in_queue_mode, running_settings, serving_settings
from kovan.settings.variables import Variables
from kovan_engine.hosting.processes.fork_server import GC_THRESHOLD, ForkServer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="the folder of workflow exports")
    parser.add_argument("--port", help="0 means any free port")
    parser.add_argument("--host", help="the address to listen on")
    parser.add_argument("--config", metavar="FILE", help="a kovan.toml, with limits and tenants")


def main(options: argparse.Namespace) -> int:
    if not options.folder.is_dir():
        raise UsageError(f"{options.folder} is not a folder. Give the folder that holds the workflow exports.")
    arguments = {"N8N_PORT": options.port, "N8N_LISTEN_ADDRESS": options.host, "KOVAN_CONFIG": options.config}
    given = {name: value for name, value in arguments.items() if value is not None}
    variables = Variables(os.environ | given, dict.fromkeys(given, "the command line"))
    running, serving = running_settings(variables), serving_settings(variables)
    withheld = {name: "" for name in os.environ if name.startswith(ENGINE_SECRETS)}
    with (
        closing(Embedded(environment=given | withheld, tenants=list(running.tenant_tokens))) as hosted,
        closing(ForkServer()) as fork_server,
    ):
        # A queue's server needs a runner only if a trigger has an expression, and starts it then.
        if not in_queue_mode(variables):
            hosted.start_runner()
        gc.set_threshold(GC_THRESHOLD)  # before the imports, a tenth of whose time would go to the collector
        import uvloop

        from kovan.serving import serve

        with listen(serving.host, serving.port, "--host or --port") as listener:
            uvloop.run(serve(options.folder, variables, running, serving, hosted, fork_server, listener))
    return 0
