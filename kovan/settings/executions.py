"""What is saved of executions and how long they may run, by n8n's names."""

from kovan.settings.variables import Variables
from kovan_engine.hosting.executing.policy import ExecutionPolicy


def execution_policy(variables: Variables) -> ExecutionPolicy:
    usual = ExecutionPolicy()
    return ExecutionPolicy(
        saves_successes=variables.choice("EXECUTIONS_DATA_SAVE_ON_SUCCESS", "all", ("all", "none")) == "all",
        saves_failures=variables.choice("EXECUTIONS_DATA_SAVE_ON_ERROR", "all", ("all", "none")) == "all",
        saves_progress=variables.flag("EXECUTIONS_DATA_SAVE_ON_PROGRESS", usual.saves_progress),
        timeout_s=variables.number("EXECUTIONS_TIMEOUT", usual.timeout_s, minimum=-1),
        max_timeout_s=variables.number("EXECUTIONS_TIMEOUT_MAX", usual.max_timeout_s, minimum=-1),
    )
