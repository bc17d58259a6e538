"""The key with which the store's credentials are encrypted. It is never in the store, and so in no backup."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kovan_common import log
from kovan_engine.model.renewals import CredentialsUnavailable

KEY_VARIABLE = "KOVAN_ENCRYPTION_KEY"
_NONCE_BYTES = 12


class Key:
    """AES-256-GCM. A text is bound to its `place`, so that a row copied to another tenant or id does not decrypt."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode(errors="surrogateescape")
        self.fingerprint = self._derived("fingerprint").hex()

    def encrypt(self, plain: bytes, place: str) -> bytes:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce = os.urandom(_NONCE_BYTES)
        return nonce + AESGCM(self._derived("encryption")).encrypt(nonce, plain, place.encode())

    def decrypt(self, encrypted: bytes, place: str) -> bytes:
        from cryptography.exceptions import InvalidTag
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        nonce, rest = encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:]
        try:
            return AESGCM(self._derived("encryption")).decrypt(nonce, rest, place.encode())
        except (InvalidTag, ValueError):
            remedy = "Restore a backup, or add or connect the credential again."
            raise CredentialsUnavailable(f"The stored {place} is damaged.", remedy) from None

    def blind(self, digest: str) -> str:
        """A plain digest of a credential would let whoever reads the store try out passwords."""
        return self._derived(f"digest {digest}").hex()

    def _derived(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")


@dataclass(frozen=True)
class KeySource:
    """Where a process finds the key: in a variable, or else in `file`. The file is read when it is needed."""

    file: Path
    given: str | None = field(default=None, repr=False)
    may_make: bool = True  # false in queue mode: other machines could not read the file, and this disk may not last

    def matching(self, fingerprint: str) -> Key:
        """The key of a store that has one."""
        found = [Key(secret) for secret in (self.given, self._read()) if secret]
        if key := next((each for each in found if each.fingerprint == fingerprint), None):
            return key
        cause = f"{KEY_VARIABLE} is not set, and {self.file} is missing"
        if found:
            cause = f"the key in {'the environment' if self.given else self.file} is another"
        raise CredentialsUnavailable(
            f"The stored credentials are encrypted with a key that this process lacks: {cause}.",
            f"Set {KEY_VARIABLE} to that key, or put back the file {self.file.name} of the KOVAN_HOME that made it. "
            "If it is lost, run `kovan credentials reset`, and add and connect them again.",
        )

    def first(self) -> Key:
        """The key for a store that has none yet."""
        if secret := self.given or self._read():
            return Key(secret)
        if not self.may_make:
            raise CredentialsUnavailable(
                "Queue mode has no key with which to store a credential's tokens.",
                f"Give all servers and workers the same {KEY_VARIABLE}, such as one from `openssl rand -hex 32`.",
            )
        try:
            self._make()
        except OSError as error:
            remedy = f"Make KOVAN_HOME writable, or set {KEY_VARIABLE}."
            raise CredentialsUnavailable(f"The key {self.file} cannot be written: {error.strerror}.", remedy) from None
        if not (secret := self._read()):
            raise CredentialsUnavailable(f"The key {self.file} is empty.", "Put the key back, or delete the file.")
        return Key(secret)

    def _read(self) -> str | None:
        try:
            return self.file.read_text("utf-8-sig", "surrogateescape").strip()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise CredentialsUnavailable(f"The key {self.file} cannot be read: {error.strerror}.") from None

    def _make(self) -> None:
        """It is whole and on the disk before anything is encrypted with it. Of two processes at once, one wins."""
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=self.file.parent) as draft:
            print(secrets.token_hex(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, self.file)
                message = f"Keep a copy of {self.file}. It is in no backup, and stored credentials are lost without it."
                log.warning("encryption_key_made", message=message)
        folder = os.open(self.file.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
