"""The `kovan` command. Only the chosen subcommand is imported, so the sidecar loads nothing of the engine."""

import argparse
import importlib
import sys

from kovan.errors import EXIT_USAGE, UsageError

COMMANDS = {
    "runner": "run Code tasks for n8n or for kovan's own broker (the sidecar)",
    "doctor": "try each confinement promise on this host, and show the settings in force",
    "check": "say which nodes, modules and built-ins of n8n exports would not work",
    "run": "run one workflow export and print its result",
    "test": "test workflow exports offline, with pinned nodes and mocked HTTP",
    "serve": "serve a folder of exports: webhooks, schedules, waits, API and pages",
    "worker": "take executions from the queue (EXECUTIONS_MODE=queue)",
    "executions": "list, search, show, cancel, retry and delete stored executions",
    "integrations": "add, list and remove packages of n8n's vendor, AI and community nodes",
    "credentials": "add, import, list, connect, test and remove credentials",
    "tables": "list, create, import, export and remove data tables",
    "backup": "copy the store, with its files, while it is in use",
    "move-store": "move the SQLite store to PostgreSQL",
    "broker": "run the broker alone, for applications that are not the engine",
    "mcp": "offer scripts and sessions to a model, over MCP",
}
EXIT_INTERRUPTED = 130


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="kovan",
        description="Runs untrusted JavaScript and Python for workflow engines.",
        epilog="`kovan COMMAND --help` describes a command and its settings.",
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    chosen = parser
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter)
        if sys.argv[1:2] == [name]:
            module = importlib.import_module(f"kovan.commands.{name.replace('-', '_')}")
            command.description = module.__doc__
            command.set_defaults(main=module.main)
            module.add_arguments(chosen := command)
    options, extra = parser.parse_known_args()
    if extra:  # argparse would show the usage of `kovan`, and not of the command
        chosen.error(f"unrecognized arguments: {' '.join(extra)}")
    if options.version:
        from importlib.metadata import version

        print(f"kovan {version('kovan')}")
        return 0
    if "main" not in options:
        parser.print_help(sys.stderr)
        return EXIT_USAGE
    try:
        return int(options.main(options))
    except UsageError as error:
        print(f"kovan: {error}", file=sys.stderr)
        return EXIT_USAGE
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
