"""Puts the JavaScript engine's machine code beside the installed package, so that no start has to compile it."""

from kovan_sandboxes.javascript import machine_code
from kovan_sandboxes.javascript.image import BUILT, Image

image = Image()
machine_code.save(
    BUILT / machine_code.code_name(image.wasm_hash), machine_code.compile_wasm(image.wasm(), parallel=True)
)
