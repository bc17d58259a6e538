import pytest

from kovan.errors import UsageError
from kovan.queueing import open_queue
from kovan.settings.queue import postgres_address, redis_address
from kovan.settings.variables import Variables
from kovan.stores import open_store
from tests.support.backends import address_in, new_database, shared_redis
from tests.support.certificates import self_signed
from tests.support.servers import Postgres, Redis, free_port

ON_POSTGRES = {"EXECUTIONS_MODE": "queue", "DB_TYPE": "postgresdb"}


@pytest.mark.parametrize(
    ("environment", "complaint"),
    [
        ({"EXECUTIONS_MODE": "queue"}, "cannot share a SQLite file"),
        ({"DB_TYPE": "mysqldb"}, "one of sqlite, postgresdb"),
        (ON_POSTGRES | {"DB_TABLE_PREFIX": "k_"}, "DB_POSTGRESDB_SCHEMA"),
        (ON_POSTGRES | {"DB_POSTGRESDB_SSL_CA": "/etc/ca.pem"}, "add _FILE"),
        (ON_POSTGRES | {"QUEUE_BULL_REDIS_CLUSTER_NODES": "a:1"}, "Use one Redis"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_with_the_reason(environment, complaint):
    with pytest.raises(UsageError, match=complaint):
        postgres_address(Variables(environment))
        redis_address(Variables(environment))


async def test_a_wrong_password_names_the_settings_and_not_the_password(tmp_path):
    with pytest.raises(UsageError, match="DB_POSTGRESDB_") as refusal:
        async with open_store(tmp_path, address_in(new_database() | {"DB_POSTGRESDB_PASSWORD": "hunter2"})):
            pass
    assert "hunter2" not in str(refusal.value)
    wrong = shared_redis().variables("any") | {"QUEUE_BULL_REDIS_PASSWORD": "hunter2"}
    with pytest.raises(UsageError, match="QUEUE_BULL_REDIS_") as refusal:
        async with open_queue(redis_address(Variables(wrong))):
            pass
    assert "hunter2" not in str(refusal.value)


async def test_postgresql_is_reached_by_tls_with_both_certificates_checked(tmp_path):
    (certificate, key), server = self_signed(), Postgres(ssl="on", fsync="off")
    public = server.write("server.crt", certificate)
    server.settings |= {"ssl_cert_file": public, "ssl_ca_file": public, "ssl_key_file": server.write("server.key", key)}
    server.settings["hba_file"] = server.write("hba", "hostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca")
    with server:
        own = server.variables("postgres") | {"DB_POSTGRESDB_SSL_CERT": certificate, "DB_POSTGRESDB_SSL_KEY": key}
        with pytest.raises(UsageError, match="certificate verify failed"):
            async with open_store(tmp_path, address_in(own)):
                pass
        for trust in ({"DB_POSTGRESDB_SSL_CA_FILE": str(public)}, {"DB_POSTGRESDB_SSL_REJECT_UNAUTHORIZED": "false"}):
            async with open_store(tmp_path, address_in(own | trust)) as store:
                assert await store.executions.new_id()


async def test_redis_is_reached_by_tls_with_its_certificate_checked(tmp_path):
    (certificate, key), port = self_signed(), free_port()
    (tmp_path / "pem").write_text(certificate + key)
    tls = {"tls-port": port, "tls-cert-file": tmp_path / "pem", "tls-key-file": tmp_path / "pem"}
    with Redis(**tls, **{"tls-auth-clients": "no"}) as server:
        own = server.variables("any") | {"QUEUE_BULL_REDIS_TLS": "true", "QUEUE_BULL_REDIS_PORT": str(port)}
        with pytest.raises(UsageError, match="certificate verify failed"):
            async with open_queue(redis_address(Variables(own))):
                pass
        async with open_queue(redis_address(Variables(own | {"QUEUE_BULL_REDIS_TLS_CA": certificate}))) as link:
            await link.jobs.add("acme", [1])
        assert server.client().llen("any:kovan-acme:wait") == 1
