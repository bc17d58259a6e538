"""A real Chromium, driven by Playwright."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.programs import INSTALLED, browser, environment_of

OPTIONS = ["--disable-background-networking", "--disable-gpu"]

expect.set_options(timeout=20_000)


@asynccontextmanager
async def chromium():
    executable = browser()
    environment = environment_of(executable.name)
    if executable.is_relative_to(INSTALLED):
        # Debian's launcher and its libpulse both look in /usr/lib, wherever the packages were unpacked.
        libraries = executable.parents[1] / "lib"
        executable = libraries / "chromium" / executable.name
        for folder in libraries.glob("*/pulseaudio"):
            environment["LD_LIBRARY_PATH"] += f":{folder}"
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=executable, args=OPTIONS, env=environment)
