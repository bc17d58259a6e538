"""Credentials, kept apart by tenant. They are read where they are used, and never enter a record or a log.

A document is what `n8n export:credentials --decrypted` writes: `{id, name, type, data}`, or a list of those.
"""

import json
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from kovan_common import json_text, log
from kovan_common.constants import DEFAULT_TENANT
from kovan_engine.errors import NodeError

VARIABLE = "KOVAN_CREDENTIALS"
REREAD_AFTER_S = 2.0


class CredentialMissing(NodeError):
    """A node names a credential that its tenant lacks. The text holds no secret."""


class Credential(msgspec.Struct, frozen=True):
    type: str
    data: dict[str, Any]
    name: str = ""
    id: str | int | None = None

    def __repr__(self) -> str:
        return f"Credential(type={self.type!r}, name={self.name!r})"


class Credentials:
    """One tenant's credentials: the `*.json` files of its folder, and its variable. Changed files are noticed."""

    def __init__(self, folder: Path | None, environment: Mapping[str, str], tenant: str = DEFAULT_TENANT) -> None:
        own = tenant != DEFAULT_TENANT
        self._folder = folder / tenant if folder and own else folder
        self._variable = variable_of(tenant)
        self._from_variable = environment.get(self._variable)
        self._documents: dict[str, bytes] = {}
        self._known: list[Credential] = []
        self._stale_at = 0.0

    def for_node(self, node: str, references: Mapping[str, Any], kind: str) -> Credential:
        """The credential of type `kind` that a node's `credentials` name: by id, or else by name."""
        reference = references.get(kind)
        if not reference:
            raise CredentialMissing(f"Node {node!r} needs a credential of type {kind}, and names none.")
        # Old exports give the name alone.
        wanted = reference if isinstance(reference, dict) else {"name": reference}
        candidates = [each for each in self._current() if each.type == kind]
        found = [each for each in candidates if each.id is not None and str(each.id) == str(wanted.get("id"))]
        found = found or [each for each in candidates if each.name == wanted.get("name")]
        if len(found) != 1:
            place = f"a file in {self._folder} or " if self._folder else ""
            raise CredentialMissing(
                f"Node {node!r} uses the {kind} credential {wanted.get('name')!r}, and "
                f"{'several have' if found else 'none has'} that id or name. "
                f"Give it once, in {place}the variable {self._variable}."
            )
        return found[0]

    def _current(self) -> list[Credential]:
        if time.monotonic() >= self._stale_at:
            self._stale_at = time.monotonic() + REREAD_AFTER_S
            if (documents := dict(self._read())) != self._documents:
                self._documents = documents
                self._known = [each for origin, text in documents.items() for each in _parse(origin, text)]
        return self._known

    def _read(self) -> Iterator[tuple[str, bytes]]:
        if self._from_variable:
            yield self._variable, self._from_variable.encode()
        for path in sorted(self._folder.glob("*.[jJ][sS][oO][nN]")) if self._folder else ():
            try:
                yield str(path), path.read_bytes()
            except OSError as error:
                log.error("credentials_ignored", message=error.strerror, source=str(path))


def variable_of(tenant: str) -> str:
    return VARIABLE if tenant == DEFAULT_TENANT else f"{VARIABLE}_{re.sub(r'[^A-Z0-9]', '_', tenant.upper())}"


def _parse(origin: str, text: bytes) -> list[Credential]:
    try:
        parsed = json_text.decode(text.decode(json.detect_encoding(text)).encode(), list[Credential] | Credential)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        # msgspec names a kind and a place. A codec's message would quote a piece of a secret.
        cause = "It is not UTF-8 or UTF-16 text" if isinstance(error, UnicodeError) else error
        message = f"{cause}. Give JSON like {{name, type, data}}, decrypted."
        log.error("credentials_ignored", message=message, source=str(origin))
        return []
    return parsed if isinstance(parsed, list) else [parsed]
