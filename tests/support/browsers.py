"""A real Chromium, driven by Playwright."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.programs import INSTALLED, environment_of, program

expect.set_options(timeout=20_000)


def _executable():
    found = program("chromium", "chromium", in_conda=False)
    # Debian's `chromium` is a script that looks for the browser in /usr/lib, wherever the package was unpacked.
    return found.parents[1] / "lib/chromium/chromium" if found.is_relative_to(INSTALLED) else found


@asynccontextmanager
async def chromium():
    """The one on PATH, or else Debian's, installed on first use."""
    executable, options = _executable(), ["--disable-background-networking", "--disable-gpu"]
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=executable, args=options, env=environment_of("chromium"))
