"""Headless Chromium, driven by Playwright."""

import os

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome")
# Without these Chromium calls its maker at every start. The last leaves it no name to look up but loopback.
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)


def launch(playwright, program):
    # Debian's launcher is a shell script that needs the usual tools.
    return playwright.chromium.launch(executable_path=program, args=FLAGS, env=os.environ | {"PATH": os.defpath})


@pytest.fixture(scope="module")
def browser(find_program):
    """For one module only: while Playwright runs it holds the thread's event loop, which other tests need."""
    program = next(filter(None, map(find_program, NAMES)), None)
    if program is None:
        pytest.skip("Chromium is not installed (Debian: apt-get install chromium).")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, launch(playwright, program) as running:
        yield running


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()
