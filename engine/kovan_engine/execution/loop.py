"""The loop: asks the scheduler for a node, runs it, and records the result, until the run ends or waits."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any, NamedTuple

from kovan_common import log
from kovan_engine.errors import NodeError
from kovan_engine.execution.hooks import Hooks
from kovan_engine.execution.outputs import (
    check_growth,
    looks_failed,
    never_empty,
    pair_unpaired,
    refuse_files,
    route_errors,
    show_errors,
    with_error,
)
from kovan_engine.execution.reasons import explain, keep_hints
from kovan_engine.execution.scheduler import EndlessLoop, Scheduler
from kovan_engine.model import clock
from kovan_engine.model.items import Outputs, paired_to_position
from kovan_engine.model.run import Entry, NodeRun, Run, Step
from kovan_engine.model.sizes import too_deep
from kovan_engine.node import NodeType
from kovan_engine.node.call import TURN_S, Call
from kovan_engine.node.frame import Frame
from kovan_engine.node.services import Services, UnstoredChildren
from kovan_engine.workflow import Workflow

_NO_HOOKS = Hooks()
NAMED_FAILURES = 10  # of the items on which one node run failed and went on


async def execute(workflow: Workflow, run: Run, services: Services, hooks: Hooks | None = None) -> Run:
    """Go on with `run` until it ends or waits. A workflow's failure is in the run, and is not raised."""
    return await Execution(workflow, run, services, hooks).finish()


async def execute_through_waits(
    workflow: Workflow,
    run: Run,
    services: Services,
    hooks: Hooks | None = None,
    on_stop: Callable[[Run], Awaitable[None]] | None = None,
) -> Run:
    """`execute` for a host with no storage, which sleeps through timed waits.

    No webhook call can reach such a host, so a wait for one ends the run as `waiting`, whatever its time limit.
    `on_stop` is awaited whenever the run waits or has ended, and may resume it.
    """
    # This block ends only when all sub-workflows have, also those that nobody awaits. If each `execute` opened its
    # own, a run could not go on from a wait until they had.
    async with _with_children(workflow, services) as services:
        while True:
            await execute(workflow, run, services, hooks)
            if on_stop:
                await on_stop(run)
            if run.suspension and run.suspension.until is not None and run.suspension.webhook is None:
                await clock.sleep(run.suspension.until - clock.now())
                run.resume()
            if run.status != "running":
                return run


def _with_children(workflow: Workflow, services: Services) -> AbstractAsyncContextManager[Services]:
    """Services that can start the workflow's children. Where no store owns those, the block does."""
    if not (workflow.starts_children and isinstance(services.children, UnstoredChildren)):
        return nullcontext(services)
    from kovan_engine.execution.children import in_memory  # it imports anyio, which most runs do not need

    return in_memory(services, services.children, execute_through_waits)


def timed_out(timeout_s: float) -> str:
    return f"The execution was cancelled because it timed out: its executionTimeout is {timeout_s:g} s"


class _HooksOfNode(NamedTuple):
    """Passes on what a running node says of its progress."""

    hooks: Hooks
    run: Run
    node: NodeType

    def before_effect(self) -> Awaitable[None]:
        return self.hooks.before_effect(self.run, self.node)

    def after_step(self) -> Awaitable[None]:
        return self.hooks.after_step(self.run, self.node)

    def before_static_data(self, to_change: bool) -> Awaitable[None]:
        return self.hooks.before_static_data(self.run, to_change)

    def check_outputs(self, outputs: Outputs) -> None:
        self.hooks.check_outputs(self.run, outputs)


class Execution:
    """`execute`, for a caller that may want to `cancel`.

    Cancelling the asyncio task instead abandons the run as it stands, so that another process can go on with it.
    """

    def __init__(self, workflow: Workflow, run: Run, services: Services, hooks: Hooks | None = None) -> None:
        self.workflow = workflow
        self.run = run
        self._services = services
        self._hooks = hooks or _NO_HOOKS
        self._scheduler = Scheduler(workflow, run)
        self._cancellation: NodeError | None = None
        self._task: asyncio.Task[Any] | None = None
        self._in_node = False
        self._next_checks: dict[str, int] = {}  # by node, the next run for which `check_growth` is due
        self._traces: dict[str, Any] = {}  # what the task view has learnt of this run's paired items

    def cancel(self, message: str = "The execution was cancelled manually") -> None:
        """Abort the running node and start no other. A hook that is running is left to finish."""
        if self._cancellation is None:
            self._cancellation = NodeError(message, name="ExecutionCancelledError")
            if self._in_node and self._task:
                self._task.cancel()

    async def finish(self) -> Run:
        if self.run.status not in ("new", "running"):
            raise ValueError(f"A run that is {self.run.status} cannot go on. Call its resume() or retry() first.")
        async with _with_children(self.workflow, self._services) as self._services:
            return await self._finish()

    async def _finish(self) -> Run:
        run, timeout_s = self.run, self.workflow.timeout_s
        self._task = asyncio.current_task()
        is_new = run.status == "new"
        run.status, run.started_at = "running", run.started_at or time.time()
        await self._hooks.workflow_before(run)
        timer = None
        if timeout_s:
            timer = asyncio.get_running_loop().call_later(timeout_s, self.cancel, timed_out(timeout_s))
        try:
            if is_new:
                await self._prepare_nodes()
                self._check_required_parameters()
            # A run that was stored between its last node and its end has only to be ended.
            if not (run.suspension or run.has_failed):
                await self._loop()
        except NodeError as error:
            run.error = error.record()
        except EndlessLoop as error:
            run.error = NodeError(str(error)).record(error.node)
        finally:
            if timer:
                timer.cancel()
        if self._cancellation:
            run.stop("canceled", self._cancellation.record(run.running))
        else:
            run.stop("error" if run.error else "waiting" if run.suspension else "success", run.error)
        run.reasons = explain(self.workflow, run)
        await self._hooks.workflow_after(run)
        return run

    async def _prepare_nodes(self) -> None:
        run, workflow = self.run, self.workflow
        for built in workflow.unprepared_nodes(run.stack[-1].node) if run.stack else ():
            if not (run.use_pins and built.node.name in workflow.pins):
                with suppress(NodeError):  # the node fails with it, if it is reached
                    await built.prepare(Call.outside(workflow, run, self._services, built.node.name, []))

    def _check_required_parameters(self) -> None:
        run, workflow = self.run, self.workflow
        issues = [
            f"node {built.node.name!r} needs {', '.join(map(repr, built.missing))}"
            for built in (workflow.incomplete_nodes(run.stack[-1].node) if run.stack else ())
            if not (run.use_pins and built.node.name in workflow.pins)
        ]
        if issues:
            raise NodeError(f"The workflow has issues: a required parameter is empty: {'; '.join(issues)}.")

    async def _loop(self) -> None:
        turn_ends = time.monotonic() + TURN_S
        while not self._cancellation and (step := self._scheduler.next_step()):
            self._check_limits(step)
            if not await self._take(step):
                return
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + TURN_S

    def _check_limits(self, step: Step) -> None:
        most_runs, most_items = self._services.max_node_runs, self._services.max_input_items
        if len(self.run.node_runs) >= most_runs:
            raise NodeError(f"The execution was stopped after {most_runs:,} node runs. Look for a loop with no exit.")
        if sum(map(len, step.inputs)) > most_items:
            message = f"Node {step.entry.node!r} was given more than {most_items:,} items, which is the limit."
            raise NodeError(message, "Work on fewer at a time, or look for a loop that multiplies them.")

    async def _take(self, step: Step) -> bool:
        """Run and record one node. Return whether the execution goes on."""
        run, name = self.run, step.entry.node
        built = self.workflow.types[name]
        # A node that continues after failing leaves its error in the run until the next node starts. So, as in n8n,
        # the execution ends as an error if that node was the last.
        run.running, run.error = name, None
        await self._hooks.node_before(run, built)
        if built.has_effects and not built.node.disabled:
            await self._hooks.before_effect(run, built)
        if self._cancellation:
            return False
        frame = Frame(self.workflow, run, self._services, step, _HooksOfNode(self._hooks, run, built), self._traces)
        call = Call(frame)
        started = time.time()
        try:
            outputs = await self._outputs(built, call, step)
        except NodeError as error:
            run.error, run.suspension = error.record(name), None
            outputs = self._after_failure(built, step, error)
        except asyncio.CancelledError:
            if not (self._cancellation and self._task and self._task.uncancel() == 0):
                raise
            return False
        if frame.hook_failure:
            run.error = None
            raise frame.hook_failure
        run.running = None
        if outputs is None and not (run.error or run.suspension):
            self._scheduler.skip()
            keep_hints(run, name, call.notes.get("hints", ()))
            return True
        if outputs is not None:
            try:
                self._hooks.check_outputs(run, outputs := show_errors(outputs))
                if self.workflow.settings.get("binaryMode") == "combined":
                    refuse_files(outputs)
            except NodeError as error:
                run.error, run.suspension, outputs = error.record(name), None, None
        node_run = self._node_run(call, step.entry, started, outputs)
        if run.suspension:
            run.suspension.node_run = node_run
        elif outputs is None:
            run.add(name, node_run)  # it failed, so its entry stays on the stack for `Run.retry`
        else:
            self._scheduler.finish(step, node_run)
        await self._hooks.node_after(run, built, node_run)
        return outputs is not None and not run.suspension

    def _after_failure(self, built: NodeType, step: Step, error: NodeError) -> Outputs | None:
        """What a node that failed as a whole passes on, if it is set to continue."""
        if built.node.on_error != "continueErrorOutput":
            return [paired_to_position(step.inputs[0])] if built.node.continues_after_node_error else None
        # n8n sends these items down the success branch, where nothing can tell that they failed. Here they take the
        # error output, on purpose.
        main, output = step.main_input or 0, built.outputs
        if not output:  # Stop and Error has no other output, so the editor connects its error output as the first
            output = int({link.output for link in self.workflow.graph.outgoing[built.node.name]} != {0})
        return [*([] for _ in range(output)), with_error(paired_to_position(step.inputs[main], main), error.message)]

    async def _outputs(self, built: NodeType, call: Call, step: Step) -> Outputs | None:
        node = built.node
        outputs: Outputs | None
        was_given_items = not step.entry.sources and step.entry.items is not None
        if self.run.use_pins and node.name in self.workflow.pins and not (node.disabled or was_given_items):
            # As in n8n, pinned items keep the pairing that they got in an earlier run.
            earlier = self.run.run_data.get(node.name) if step.entry.sources else None
            outputs = [earlier[-1]["data"]["main"][0] if earlier else self.workflow.pins[node.name]]
        else:
            if node.disabled:
                outputs = [paired_to_position(step.inputs[0])]
            elif step.main_input is None and step.entry.sources:
                outputs = None
            else:
                outputs = await self._run_with_retries(built, call, resumed=step.entry.resumed)
                if outputs and step.run_index >= self._next_checks.get(node.name, 1):
                    passes = check_growth(outputs, self._services.max_node_output_mib)
                    self._next_checks[node.name] = step.run_index + passes
            if outputs is not None and node.on_error == "continueErrorOutput":
                outputs = route_errors(outputs, built.outputs, step.inputs)
        if outputs:
            outputs = [*([] for _ in range(step.entry.output)), *pair_unpaired(outputs, step.inputs)]
        return never_empty(outputs, step.inputs) if node.always_output_data else outputs

    async def _run_with_retries(self, built: NodeType, call: Call, *, resumed: bool) -> Outputs | None:
        node = built.node
        retries = 0 if resumed else node.tries - 1
        self._in_node = True
        try:
            for _ in range(retries):
                try:
                    outputs = await built.run(call)
                    if not looks_failed(outputs):
                        return outputs
                except NodeError:
                    pass
                call.failed_items.clear()
                await clock.sleep(node.wait_between_tries_s)
            return await (built.resume(call) if resumed else built.run(call))
        except NodeError:
            raise
        except RecursionError:
            raise too_deep() from None
        except Exception as error:
            self._hooks.node_broke(error)
            log.debug("node_broke", node=node.name, type=node.type, **log.origin_of(error))
            raise NodeError(
                f"The node could not handle its input or a parameter ({type(error).__name__}: {error})",
                "Check that each item is an object, and that each expression gives what its field takes.",
            ) from error
        finally:
            self._in_node = False

    def _node_run(self, call: Call, entry: Entry, started: float, outputs: Outputs | None) -> NodeRun:
        run = self.run
        node_run: NodeRun = {
            "startTime": int(started * 1000),
            "executionIndex": len(run.node_runs),
            "executionTime": round((time.time() - started) * 1000, 2),
            "executionStatus": "error" if run.error else "waiting" if run.suspension else "success",
            "source": [source and source.record() for source in entry.sources],
        }
        if entry.items is not None and entry.sources:
            node_run["inputOverride"] = {"main": [entry.items]}
            if not entry.resumed:
                call.hint("pulled", "It ran on an empty item, because execution order v0 runs every branch of a join.")
        if run.error:
            node_run["error"] = run.error
        if outputs is not None:
            node_run["data"] = {"main": outputs}
        if failed := call.failed_items:
            node_run["failedItemCount"] = len(failed)
            node_run["failedItems"] = [{"item": at, "message": failed[at]} for at in sorted(failed)[:NAMED_FAILURES]]
        return node_run | call.notes if call.notes else node_run
