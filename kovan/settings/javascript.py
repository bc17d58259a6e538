"""Where Node is, and which runtime a tenant's JavaScript gets when the operator has not chosen."""

import os

from kovan.errors import UsageError
from kovan.settings.limits import with_limits
from kovan_runner.config import Tenant
from kovan_sandboxes.confinement import landlock


def find_node(named: str | None) -> str | None:
    """The path of the binary that the operator has named, or else of `node` on the PATH, if there is one."""
    name = named or "node"
    paths = [name] if os.sep in name else [os.path.join(folder, name) for folder in os.get_exec_path()]
    found = next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
    if named and not found:
        raise UsageError(f"KOVAN_NODE or runner.node names {named}, which is not a program.")
    return found and os.path.abspath(found)


def with_runtime(tenant: Tenant, node: str | None, *, has_python: bool) -> Tenant:
    """Node has only the kernel's fence, and wasm two. Authors who may run full Python are behind just that one."""
    if tenant.policy.javascript_runtime is None:
        runs_python = has_python and tenant.policy.python_dialect == "full"
        default = "auto" if runs_python and node and landlock.version() else "wasm"
        return with_limits(tenant, {"javascript_runtime": default}, {})
    if tenant.policy.javascript_runtime != "wasm" and not node:
        raise UsageError(
            f"{tenant.setting('javascript_runtime')} is {tenant.policy.javascript_runtime}, but there is no `node` on "
            "the PATH. Install Node 20.19 or later, name it in KOVAN_NODE, or choose wasm."
        )
    return tenant
