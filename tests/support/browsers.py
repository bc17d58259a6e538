"""A real Chromium, driven by Playwright: the one on PATH, or else Debian's, which is installed on first use."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.programs import INSTALLED, environment_of, program

OPTIONS = ["--disable-background-networking", "--disable-gpu"]

expect.set_options(timeout=20_000)


@asynccontextmanager
async def chromium():
    executable, environment = program("chromium", "chromium", in_conda=False), environment_of("chromium")
    if executable.is_relative_to(INSTALLED):
        # Debian's launcher and its libpulse both look in /usr/lib, wherever the packages were unpacked.
        libraries = executable.parents[1] / "lib"
        executable = libraries / "chromium/chromium"
        for folder in libraries.glob("*/pulseaudio"):
            environment["LD_LIBRARY_PATH"] += f":{folder}"
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=executable, args=OPTIONS, env=environment)
