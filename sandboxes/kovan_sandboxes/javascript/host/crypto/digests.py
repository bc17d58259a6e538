"""The rarer hashes and the slow key derivations. The guest computes the common hashes itself."""

import hashlib
import hmac

from kovan_sandboxes.javascript.host import HostError, task


def digest(algorithm: str, data: bytes, key: bytes | None, length: int | None) -> bytes:
    if key is not None:
        return hmac.digest(key, data, algorithm)
    if length is None:
        return hashlib.new(algorithm, data).digest()
    task.reserve(2 * length, "The digest")
    return {"shake128": hashlib.shake_128, "shake256": hashlib.shake_256}[algorithm](data).digest(length)


def pbkdf2(algorithm: str, password: bytes, salt: bytes, rounds: int, length: int) -> bytes:
    task.reserve(2 * length, "The derived key")
    return hashlib.pbkdf2_hmac(algorithm, password, salt, rounds, length)


def scrypt(password: bytes, salt: bytes, length: int, cost: int, block: int, lanes: int, most_memory: int) -> bytes:
    needed = 128 * block * (cost + lanes + 2)
    if needed <= most_memory:
        task.reserve(needed + 2 * length, "scrypt")
    try:
        most = max(1, min(most_memory, task.memory_allowance(), 2**31 - 2))
        return hashlib.scrypt(password, salt=salt, n=cost, r=block, p=lanes, maxmem=most, dklen=length)
    except (ValueError, TypeError, OverflowError) as error:
        if "malloc failure" in str(error):  # how OpenSSL says that the task is at its memory limit
            raise MemoryError from None
        raise HostError(f"Invalid scrypt params: {error}", "RangeError", "ERR_CRYPTO_INVALID_SCRYPT_PARAMS") from None
