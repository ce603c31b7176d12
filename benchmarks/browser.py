"""The Chromium on PATH, headless, for tests and benchmarks of the trace view."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]

CHROMIUM = next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium():
    if CHROMIUM is None:
        raise RuntimeError(f"none of {', '.join(_NAMES)} is on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()
