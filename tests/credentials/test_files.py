import json

import pytest

from kovan_engine.model.credentials import CredentialMissing, Credentials

EXPORT = [
    {"id": "a1", "name": "Shop", "type": "httpBasicAuth", "data": {"password": "secret-é"}, "createdAt": "2026"},
    {"id": "b2", "name": "Shop", "type": "httpBasicAuth", "data": {"password": "secret-2"}},
    {"name": "Mail", "type": "httpBasicAuth", "data": {"password": "secret-3"}},
]


def password(credentials, reference):
    return credentials.for_node("node", {"httpBasicAuth": reference}, "httpBasicAuth").data["password"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_credential_is_found_by_id_or_else_by_an_unambiguous_name(tmp_path, encoding):
    (tmp_path / "all.json").write_text(json.dumps(EXPORT, ensure_ascii=False), encoding)
    credentials = Credentials(tmp_path, {})
    assert password(credentials, {"id": "a1", "name": "Mail"}) == "secret-é"
    assert password(credentials, {"id": "elsewhere", "name": "Mail"}) == password(credentials, "Mail") == "secret-3"
    with pytest.raises(CredentialMissing, match="several"):
        password(credentials, {"name": "Shop"})
    with pytest.raises(CredentialMissing, match="KOVAN_CREDENTIALS_ACME"):
        password(Credentials(tmp_path, {}, "acme"), "Mail")


def test_a_broken_file_is_named_without_its_content_and_hides_no_other(tmp_path, caplog):
    (tmp_path / "broken.json").write_text('{"type": "x", "data": "secret-encrypted"}')
    assert password(Credentials(tmp_path, {"KOVAN_CREDENTIALS": json.dumps(EXPORT)}), "Mail") == "secret-3"
    assert (
        "broken.json" in caplog.text
        and "$.data" in caplog.text
        and "secret" not in caplog.text.replace(str(tmp_path), "")
    )
