"""The settings of PostgreSQL and of queue mode, by n8n's names."""

import ssl
from dataclasses import dataclass

from kovan.errors import UsageError
from kovan.settings.service import in_queue_mode
from kovan.settings.variables import Variables
from kovan_engine.hosting.queue.address import RedisAddress
from kovan_engine.hosting.storage.postgres.address import PostgresAddress, Tls


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    slots: int
    lease_ms: int
    probes: tuple[str, int] | None


def postgres_address(variables: Variables) -> PostgresAddress | None:
    """None for SQLite."""
    if variables.choice("DB_TYPE", "sqlite", ("sqlite", "postgresdb")) == "sqlite":
        if in_queue_mode(variables):
            raise UsageError(
                "EXECUTIONS_MODE=queue needs PostgreSQL, because workers on other machines cannot share a SQLite "
                "file. Set DB_TYPE=postgresdb and DB_POSTGRESDB_*. `kovan move-store` takes stored executions along."
            )
        return None
    _refuse(variables, "DB_TABLE_PREFIX", "Give kovan a schema of its own with DB_POSTGRESDB_SCHEMA.")
    return PostgresAddress(
        host=variables.text("DB_POSTGRESDB_HOST", "localhost"),
        port=variables.integer("DB_POSTGRESDB_PORT", 5432, minimum=1, maximum=65535),
        database=variables.text("DB_POSTGRESDB_DATABASE", "n8n"),
        user=variables.text("DB_POSTGRESDB_USER", "postgres"),
        password=variables.text("DB_POSTGRESDB_PASSWORD", None, secret=True),
        schema=variables.text("DB_POSTGRESDB_SCHEMA", "public"),
        tls=_postgres_tls(variables),
        pool_size=variables.integer("DB_POSTGRESDB_POOL_SIZE", 4, minimum=1),
        connect_timeout_s=variables.integer("DB_POSTGRESDB_CONNECTION_TIMEOUT", 20_000, minimum=1) / 1000,
        statement_timeout_s=variables.integer("DB_POSTGRESDB_STATEMENT_TIMEOUT", 60_000, maximum=2**31 - 1) / 1000,
        idle_transaction_s=_lease_ms(variables) / 3000,
    )


def redis_address(variables: Variables) -> RedisAddress | None:
    """None outside queue mode."""
    if not in_queue_mode(variables):
        return None
    _refuse(variables, "QUEUE_BULL_REDIS_CLUSTER_NODES", "Use one Redis: it holds nothing that kovan cannot rebuild.")
    _refuse(variables, "QUEUE_BULL_REDIS_TLS_SERVERNAME", "Give the certificate's name as QUEUE_BULL_REDIS_HOST.")
    authority = variables.read("QUEUE_BULL_REDIS_TLS_CA", None, _certificates, secret=True)
    return RedisAddress(
        host=variables.text("QUEUE_BULL_REDIS_HOST", "localhost"),
        port=variables.integer("QUEUE_BULL_REDIS_PORT", 6379, minimum=1, maximum=65535),
        database=variables.integer("QUEUE_BULL_REDIS_DB", 0),
        username=variables.text("QUEUE_BULL_REDIS_USERNAME", None),
        password=variables.text("QUEUE_BULL_REDIS_PASSWORD", None, secret=True),
        tls=variables.flag("QUEUE_BULL_REDIS_TLS", False) or bool(authority),
        verify=variables.flag("QUEUE_BULL_REDIS_TLS_VALIDATE_CERTIFICATE", True),
        authority=authority,
        timeout_s=variables.integer("QUEUE_BULL_REDIS_TIMEOUT_THRESHOLD", 10_000, minimum=1) / 1000,
        prefix=variables.text("QUEUE_BULL_PREFIX", "bull"),
    )


def worker_settings(variables: Variables) -> WorkerSettings:
    # Fewer than a single server's: what a worker has taken no longer counts as depth, by which workers are added.
    slots = variables.integer("N8N_CONCURRENCY_PRODUCTION_LIMIT", 50, minimum=-1)
    probes = None
    if variables.flag("QUEUE_HEALTH_CHECK_ACTIVE", False):
        host = variables.text("N8N_WORKER_SERVER_ADDRESS", "127.0.0.1")
        probes = (host, variables.integer("QUEUE_HEALTH_CHECK_PORT", 5678, maximum=65535))
    return WorkerSettings(slots=slots if slots > 0 else 50, lease_ms=_lease_ms(variables), probes=probes)


def _lease_ms(variables: Variables) -> int:
    return variables.integer("QUEUE_WORKER_LOCK_DURATION", 30_000, minimum=1000, maximum=86_400_000)


def _postgres_tls(variables: Variables) -> Tls | None:
    tls = Tls(
        verify=variables.flag("DB_POSTGRESDB_SSL_REJECT_UNAUTHORIZED", True),
        authority=variables.read("DB_POSTGRESDB_SSL_CA", None, _certificates, secret=True),
        certificate=variables.read("DB_POSTGRESDB_SSL_CERT", None, _certificates, secret=True),
        key=variables.text("DB_POSTGRESDB_SSL_KEY", None, secret=True),
    )
    # As in n8n, any of these turns TLS on.
    if not variables.flag("DB_POSTGRESDB_SSL_ENABLED", False) and tls == Tls():
        return None
    try:
        tls.context()
    except ssl.SSLError:
        raise UsageError("DB_POSTGRESDB_SSL_KEY must be the PEM text of the key of DB_POSTGRESDB_SSL_CERT.") from None
    return tls


def _certificates(text: str) -> str:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
    except (ssl.SSLError, TypeError):
        raise ValueError("a certificate as PEM text; for a path, add _FILE to the variable's name") from None
    return text


def _refuse(variables: Variables, name: str, remedy: str) -> None:
    if variables.is_set(name):
        raise UsageError(f"kovan does not support {name}. {remedy}")
