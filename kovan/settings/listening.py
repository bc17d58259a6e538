"""Where kovan's own broker listens."""

import socket

from kovan.errors import UsageError
from kovan.settings.variables import Variables

_ADDRESS, _PORT = "N8N_RUNNERS_BROKER_LISTEN_ADDRESS", "N8N_RUNNERS_BROKER_PORT"


def broker_address(variables: Variables) -> tuple[str, int]:
    return variables.text(_ADDRESS, "127.0.0.1"), variables.integer(_PORT, 5679, minimum=0, maximum=65535)


def listen(host: str, port: int, settings: str = f"{_ADDRESS} or {_PORT}") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=host == "::")
    except (OSError, OverflowError) as problem:
        raise UsageError(f"kovan cannot listen on {host} port {port}: {problem}. Change {settings}.") from None
