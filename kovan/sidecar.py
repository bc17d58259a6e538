"""Wires a runner to its settings, its signals and its health port."""

import asyncio
import gc
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial

import uvloop

from kovan.errors import UsageError
from kovan.settings.runner import RunnerSettings, load_runner_settings, require_brokers
from kovan.settings.variables import split_names
from kovan_common import log
from kovan_runner.pools.warm_pool import start_checked_server
from kovan_runner.runner import Runner, RunnerFailed

_NEED_RESTART = ("libraries", "node", "page_token")


def serve(
    config_path: str | None,
    languages: tuple[str, ...],
    tenants: str,
    *,
    parent: int | None,
    wasm_alone: bool,
    offline: bool,
) -> int:
    """Run until stopped, and return the exit status. With `parent`, this is that process's quiet child."""

    def load() -> RunnerSettings:
        settings = load_runner_settings(
            config_path,
            languages=languages,
            only_tenants=split_names(tenants),
            child=parent is not None,
            offline=offline,
        )
        require_brokers(settings)
        return settings

    settings = load()
    level = settings.config.log_level
    log.configure("error" if parent is not None and level != "debug" else level)
    _show(settings)
    _allow_many_descriptors()
    gc.freeze()
    gc.enable()
    try:
        uvloop.run(_run(settings, load, parent, wasm_alone))
    except RunnerFailed as failure:
        if parent is None:
            log.error("fatal", reason=str(failure))
        else:
            print(f"kovan: {failure}", file=sys.stderr)
        return 1
    log.info("stopped")
    return 0


async def _run(
    settings: RunnerSettings, load: Callable[[], RunnerSettings], parent: int | None, wasm_alone: bool
) -> None:
    config, loop = settings.config, asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: log.internal_error(context.get("exception")))
    start = partial(start_checked_server, libraries=config.libraries, integrations=config.integrations)
    runner = Runner(config, partial(start, wasm_alone=wasm_alone, node=config.node))
    loop.add_signal_handler(signal.SIGHUP, _reload, runner, load)
    if parent is None:
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, _stop, runner, number)
    else:
        # The terminal sends its interrupt to parent and child alike, and the parent decides what follows.
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        loop.add_signal_handler(signal.SIGTERM, runner.stop_now)
        runner.on_housekeeping.append(lambda: runner.stop_now() if os.getppid() != parent else None)
    async with AsyncExitStack() as stack:
        if config.health_port is not None:
            from kovan_runner.monitoring.server import HealthServer

            try:
                await stack.enter_async_context(HealthServer(runner).listening())
            except OSError as error:
                raise UsageError(
                    f"The health port {config.health_port} cannot be opened: {error.strerror}. "
                    "Name another in N8N_RUNNERS_LAUNCHER_HEALTH_CHECK_PORT."
                ) from None
        try:
            await runner.run()
        finally:
            await stack.aclose()  # so that the port's task group does not wrap RunnerFailed in an exception group


def _stop(runner: Runner, number: signal.Signals) -> None:
    config, again = runner.config, runner.stopping
    log.info("stopping", signal=number.name, at_once=again)
    take_tasks_s = config.grace_s if number == signal.SIGTERM and not again else 0
    runner.stop(take_tasks_s=take_tasks_s, finish_s=0 if again else config.shutdown_s)


def _reload(runner: Runner, load: Callable[[], RunnerSettings]) -> None:
    try:
        settings = load()
    except UsageError as error:
        log.error("reload_refused", reason=str(error), effect="the settings in force stay")
        return
    for field in _NEED_RESTART:
        if getattr(settings.config, field) != getattr(runner.config, field):
            log.warning("restart_needed", setting=f"runner.{field}")
    runner.reconfigure(settings.config)
    _show(settings)
    log.info("reloaded", tenants=len(settings.config.tenants))


def _show(settings: RunnerSettings) -> None:
    log.info("settings", **{name: {"value": value, "from": origin} for name, value, origin in settings.in_force})
    for name, reason in settings.without_effect.items():
        log.warning("setting_without_effect", setting=name, reason=reason)


def _allow_many_descriptors() -> None:
    """Each tenant takes one and each sandbox two, and the usual soft limit is 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
