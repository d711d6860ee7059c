"""A real browser on our own pages, which notes every error, policy violation and outside request."""

import os
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
PATIENCE_MILLISECONDS = 60_000


@contextmanager
def chromium(path):
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path) as browser:
        yield browser


class Visitor:
    def __init__(self, browser):
        self.context = browser.new_context(viewport=WIDE)
        self.context.set_default_timeout(PATIENCE_MILLISECONDS)
        self.faults = []
        self.context.on("console", lambda line: line.type == "error" and self.faults.append(line.text))
        self.context.on("weberror", lambda error: self.faults.append(str(error.error)))
        self.context.on("request", self._note_if_outside)

    def open(self, url):
        page = self.context.new_page()
        page.goto(url)
        return page

    def _note_if_outside(self, request):
        if not request.url.startswith("http://127.0.0.1:"):
            self.faults.append(f"outside request: {request.url}")


def inspect(page, name, axe=True):
    """Check a page wide and light, then narrow and dark. With $SCREENSHOTS set, keep a picture of each there."""
    for size, scheme in (NARROW, "dark"), (WIDE, "light"):
        page.set_viewport_size(size)
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], f"{name} scrolls sideways"
        if axe:
            found = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
            serious = [(it["id"], it["nodes"][0]["html"]) for it in found if it["impact"] in ("serious", "critical")]
            assert not serious, name
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}.{scheme}.png"), full_page=True)
