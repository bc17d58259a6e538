"""Where a PostgreSQL database is, and how to connect to it."""

import ssl
import tempfile
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

MEMORY_FOLDER = Path("/dev/shm")
# A single server takes over whatever it finds running, so it must be alone. A command only visits.
Use = Literal["alone", "queue", "visit"]


class Tls(Struct, frozen=True):
    """The certificates and the key are PEM text."""

    verify: bool = True
    authority: str | None = None
    certificate: str | None = None
    key: str | None = None

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cadata=self.authority)
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if self.certificate:
            # OpenSSL loads these from files only. Memory keeps the key off the disk, which may be read-only too.
            with tempfile.NamedTemporaryFile("w", dir=MEMORY_FOLDER if MEMORY_FOLDER.is_dir() else None) as file:
                print(self.certificate, self.key or "", sep="\n", file=file, flush=True)
                context.load_cert_chain(file.name)
        return context


class PostgresAddress(Struct, frozen=True, kw_only=True):
    host: str
    port: int
    database: str
    user: str
    password: str | None = None
    schema: str = "public"
    tls: Tls | None = None
    pool_size: int = 4
    connect_timeout_s: float = 20
    statement_timeout_s: float = 60
    # A process that stops in the middle of a transaction keeps its locks for at most this long.
    idle_transaction_s: float = 10

    def __repr__(self) -> str:
        return f"{self.user}@{self.host}:{self.port}/{self.database}"

    @property
    def quoted_schema(self) -> str:
        return '"' + self.schema.replace('"', '""') + '"'

    def connect_arguments(self) -> dict[str, Any]:
        """For asyncpg."""
        return {
            "host": self.host,
            "port": self.port,
            "database": self.database,
            "user": self.user,
            "password": self.password,
            "ssl": self.tls.context() if self.tls else False,
            "timeout": self.connect_timeout_s,
            "server_settings": {"application_name": "kovan"},
        }
