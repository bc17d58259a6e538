"""The built guest, in one file: the snapshot of its memory, then its wasm, then a trailer that says what they are."""

import os
import pwd
import struct
from pathlib import Path

BUILT = Path(__file__).parent / "dist"
IMAGE = BUILT / "guest.image"
NODE_BUNDLES = BUILT / "node"  # the same JavaScript, for real Node

_FORMAT = b"kovan-1\0"
_TRAILER = struct.Struct("<QQ32s32s8s")


def user_cache(base: str | None = None) -> Path:
    """kovan's folder in the user's cache. A fork server has no environment, so it is told `base` or has none."""
    if base := base or os.environ.get("XDG_CACHE_HOME"):
        return Path(base) / "kovan"
    try:
        home = os.environ.get("HOME") or pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:  # containers often run as a user who has no name
        home = "/"
    return Path(home) / ".cache" / "kovan"


class ImageMissing(Exception):
    def __init__(self) -> None:
        super().__init__("The JavaScript sandbox has not been built. Run: python -m kovan_sandboxes.javascript.build")


class Image:
    """An open file, so that a build which replaces it cannot mix two guests."""

    def __init__(self) -> None:
        try:
            self.descriptor = os.open(IMAGE, os.O_RDONLY)
        except FileNotFoundError:
            raise ImageMissing from None
        trailer = os.pread(self.descriptor, _TRAILER.size, os.fstat(self.descriptor).st_size - _TRAILER.size)
        memory_size, self._wasm_size, wasm_hash, sources_hash, file_format = _TRAILER.unpack(trailer)
        if file_format != _FORMAT:
            raise ImageMissing
        self.memory_size: int = memory_size
        self.wasm_hash: str = wasm_hash.decode()
        self.sources_hash: str = sources_hash.decode()

    def wasm(self) -> bytes:
        return os.pread(self.descriptor, self._wasm_size, self.memory_size)

    def close(self) -> None:
        os.close(self.descriptor)


def pack(memory: bytes, wasm: bytes, wasm_hash: str, sources_hash: str) -> bytes:
    return memory + wasm + _TRAILER.pack(len(memory), len(wasm), wasm_hash.encode(), sources_hash.encode(), _FORMAT)
