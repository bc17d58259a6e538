"""Run the executions that `kovan serve` has queued. A worker keeps no state, and needs no workflow folder.

  EXECUTIONS_MODE=queue, DB_TYPE=postgresdb    both are required
  DB_POSTGRESDB_*, QUEUE_BULL_REDIS_*          the same as the servers'
  N8N_WEBHOOK_URL                              the address by which callers reach the servers
  QUEUE_WORKER_LOCK_DURATION                   ms after which a dead worker's executions go to another (30000)
  QUEUE_HEALTH_CHECK_ACTIVE                    serve /healthz, /healthz/readiness and /metrics (false)

All settings are shown at the start, and explained in docs/queue.md.
"""

import argparse
import gc
import os
from contextlib import closing

from kovan.embedded import Embedded
from kovan.errors import UsageError
from kovan.settings.service import ENGINE_SECRETS, in_queue_mode, running_settings
from kovan.settings.variables import Variables
from kovan_engine.hosting.processes.fork_server import GC_THRESHOLD, ForkServer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--concurrency", metavar="N", help="executions that run at once, for each tenant (50)")
    parser.add_argument("--config", metavar="FILE", help="a kovan.toml, with limits and tenants")


def main(options: argparse.Namespace) -> int:
    arguments = {"N8N_CONCURRENCY_PRODUCTION_LIMIT": options.concurrency, "KOVAN_CONFIG": options.config}
    given = {name: value for name, value in arguments.items() if value is not None}
    variables = Variables(os.environ | given, dict.fromkeys(given, "the command line"))
    if not in_queue_mode(variables):
        raise UsageError("A worker needs EXECUTIONS_MODE=queue, and so do the servers that it works for.")
    running = running_settings(variables)
    withheld = {name: "" for name in os.environ if name.startswith(ENGINE_SECRETS)}
    with (
        closing(Embedded(environment=given | withheld, tenants=list(running.tenant_tokens))) as hosted,
        closing(ForkServer()) as fork_server,
    ):
        hosted.start_runner()
        gc.set_threshold(GC_THRESHOLD)  # before the imports, a tenth of whose time would go to the collector
        import uvloop

        from kovan.working import work

        uvloop.run(work(variables, running, hosted, fork_server))
    return 0
