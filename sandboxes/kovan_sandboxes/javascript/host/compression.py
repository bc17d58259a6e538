"""The work behind the module `zlib`."""

import zlib

from kovan_sandboxes.javascript.host import HostError, task

_GZIP_MARK = b"\x1f\x8b"
_PIECE = 1 << 16


def compress(data: bytes, level: int, window_bits: int, memory_level: int, strategy: int, dictionary: bytes) -> bytes:
    task.reserve(2 * len(data), "Compressing the data")
    extra = {"zdict": dictionary} if dictionary else {}
    compressor = zlib.compressobj(level, zlib.DEFLATED, window_bits, memory_level, strategy, **extra)
    return compressor.compress(data) + compressor.flush()


def decompress(data: bytes, window_bits: int, dictionary: bytes, longest: int | None, may_be_cut: bool) -> bytearray:
    allowance = task.memory_allowance() // 2  # the guest needs room for its copy
    most = allowance if longest is None else min(longest, allowance)
    output, at = bytearray(), 0
    while True:
        decompressor = zlib.decompressobj(window_bits, dictionary)
        # zlib copies the input that is left after each gzip member, and a file may have many, so it gets small pieces.
        while at < len(data) and not decompressor.eof:
            piece = data[at : at + _PIECE]
            output += _inflate(decompressor, piece, most + 1 - len(output))
            at += len(piece) - len(decompressor.unused_data)
            if len(output) > most:
                if most == allowance:
                    raise task.too_large("The decompressed data")
                raise HostError(
                    f"Cannot create a Buffer larger than {most} bytes", "RangeError", "ERR_BUFFER_TOO_LARGE"
                )
        if not decompressor.eof and not may_be_cut:
            raise HostError("unexpected end of file", code="Z_BUF_ERROR")
        if not (data.startswith(_GZIP_MARK) and data.startswith(_GZIP_MARK, at)):
            return output


def crc32(data: bytes, start: int) -> int:
    return zlib.crc32(data, start)


def _inflate(decompressor: "zlib._Decompress", piece: bytes, most: int) -> bytes:
    try:
        return decompressor.decompress(piece, most)
    except zlib.error as error:
        raise HostError(str(error).rpartition(": ")[2], code="Z_DATA_ERROR") from None
