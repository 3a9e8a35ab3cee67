"""A real headless Chromium: one on PATH, or else Playwright's own. No test needs a certain font."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

WIDTHS = (1280, 600)


class Tab:
    """Each action returns once the page has drawn its outcome."""

    def __init__(self, browser):
        self.page = page = browser.new_page()
        page.set_default_timeout(120_000)  # the first run compiles the kernels
        self.faults = faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: is_local(request.url) or faults.append(request.url))

    def settle(self):
        self.page.wait_for_function("() => document.body.ariaBusy !== 'true'")

    def open(self, url):
        self.page.goto(url)
        self.settle()

    def resize(self, width):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def each_width(self):
        for width in WIDTHS:
            self.resize(width)
            yield width

    def click(self, selector):
        self.page.locator(selector).first.click()
        self.settle()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def tab_to(self, selector):
        """Press Tab until the match has the focus."""
        for _ in range(150):
            if self.page.evaluate("(wanted) => document.activeElement.matches(wanted)", selector):
                return
            self.page.keyboard.press("Tab")
        pytest.fail(f"The keyboard does not reach {selector}.")

    def screenshot(self, name):
        """For a look at the pages: SCREENSHOTS=folder pytest tests/browser"""
        if folder := os.environ.get("SCREENSHOTS"):
            width = self.page.viewport_size["width"]
            self.page.evaluate("scrollTo(0, 0)")
            self.page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def figure(self, name):
        return self.texts(f"#{name} dd")[0]

    def download(self, name):
        self.click("button:text-is('Download')")
        with self.page.expect_download() as started:
            self.page.click(f"[data-file='{name}']")
        return started.value

    def boxes(self, selector):
        """The rectangles of the visible matches."""
        script = "(all) => all.map((each) => each.getBoundingClientRect().toJSON())"
        return self.page.locator(f"{selector} >> visible=true").evaluate_all(script)

    def overflowing(self, selector):
        """The texts of the matches whose content is wider than they are."""
        script = "(all) => all.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.innerText)"
        return self.page.locator(selector).evaluate_all(script)


def is_local(url):
    address = urlsplit(url.removeprefix("blob:"))
    return address.hostname == "127.0.0.1" or address.scheme == "file"


@pytest.fixture(scope="module")
def browser():
    """For one module at a time, as Playwright keeps an event loop running in this thread."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def _shared_tab(browser):
    return Tab(browser)


@pytest.fixture
def tab(_shared_tab):
    _shared_tab.faults.clear()
    _shared_tab.resize(WIDTHS[0])
    yield _shared_tab
    assert not _shared_tab.faults


@pytest.fixture(params=WIDTHS)
def sized_tab(request, tab):
    """Runs the test once in a wide window and once in a narrow one."""
    tab.resize(request.param)
    return tab


@pytest.fixture
def second_tab(browser, tab):
    second = Tab(browser)
    second.resize(tab.page.viewport_size["width"])
    yield second
    second.page.close()
    assert not second.faults
