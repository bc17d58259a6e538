"""Where the queue's Redis is."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class RedisAddress:
    host: str
    port: int
    database: int = 0
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: bool = False
    verify: bool = True
    authority: str | None = field(default=None, repr=False)  # PEM text
    timeout_s: float = 10
    prefix: str = "bull"
