"""Where code may connect, asked of the check itself. Nothing is sent to any of these addresses."""

import pytest

from kovan_common.network.addresses import AddressPolicy, ranges
from kovan_common.network.connections import NetworkRules
from kovan_runner.config import Tenant
from kovan_runner.network.destinations import destination

LISTED = Tenant(network=("db.test", "api.test:443", "*.cdn.test", "[::1]:5432", "10.0.0.5", "xn--bcher-kva.test"))
PUBLIC = "93.184.216.34"
LINK_LOCAL = ["169.254.169.254", "fe80::1", "::ffff:169.254.169.254", "100.100.100.200", "fd00:ec2::254"]
PRIVATE = ["127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1", "::ffff:127.0.0.1", "64:ff9b::7f00:1", "10.1.2.3"]
PRIVATE += ["172.16.0.1", "192.168.1.1", "100.64.0.1", "fc00::1", "224.0.0.1", "255.255.255.255"]


@pytest.mark.parametrize(
    ("written", "port", "host"),
    [
        ("DB.Test.", 1, "db.test"),
        ("api.test", 443, "api.test"),
        ("api.test", None, "api.test"),
        ("a.b.cdn.test", 80, "a.b.cdn.test"),
        ("0:0::1", 5432, "::1"),
        ("10.0.0.5", 22, "10.0.0.5"),
        ("bücher.test", 80, "xn--bcher-kva.test"),
    ],
)
def test_a_listed_host_is_allowed_in_any_spelling(written, port, host):
    assert destination(LISTED, written, port).host == host


@pytest.mark.parametrize(
    ("host", "port"),
    [("api.test", 80), ("cdn.test", 80), ("xcdn.test", 80), ("db.test.other", 1), ("::1", 1), ("10.0.0.6", 22)],
)
def test_any_other_is_refused_with_the_setting(host, port):
    with pytest.raises(PermissionError, match=r"add it to limits\.network"):
        destination(LISTED, host, port)


@pytest.mark.parametrize(
    "host", ["", "a\r\nb.cdn.test", "a\0.cdn.test", "a..cdn.test", "fe80::1%lo", "\ud800", "a." * 200]
)
def test_text_that_is_no_host_is_refused(host):
    with pytest.raises(OSError, match="is not a host name"):
        destination(Tenant(network=("*",)), host, 80)


@pytest.mark.parametrize("entry", ["*", "*.cdn.test"])
@pytest.mark.parametrize("address", PRIVATE + LINK_LOCAL)
def test_a_wildcard_means_public_addresses_only(entry, address):
    to = destination(Tenant(network=(entry,)), "a.cdn.test", 80)
    assert to.permitted([address, PUBLIC]) == [PUBLIC]
    with pytest.raises(PermissionError, match="not at a public address"):
        to.permitted([address])


def test_a_host_that_is_listed_in_full_may_be_private_and_never_link_local():
    to = destination(Tenant(network=("*", "db.test")), "db.test", 5432)
    assert to.permitted(["10.1.2.3", "127.0.0.1", *LINK_LOCAL]) == ["10.1.2.3", "127.0.0.1"]


def test_the_operators_blocked_ranges_and_hosts_apply():
    rules = NetworkRules(addresses=AddressPolicy(blocked_ranges=ranges("10.0.0.0/8"), blocked_hosts=("bad.test",)))
    tenant = Tenant(network=("*", "db.test"), network_rules=rules)
    with pytest.raises(PermissionError, match="N8N_SSRF_ALLOWED_IP_RANGES"):
        destination(tenant, "db.test", 1).permitted(["10.1.2.3"])
    with pytest.raises(PermissionError, match="N8N_SSRF_ALLOWED_HOSTNAMES"):
        destination(tenant, "bad.test", 1)
