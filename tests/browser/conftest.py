"""A real server and a headless Chromium. Set SCREENSHOTS to a folder to keep a picture of each page."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from servers import BINARY, MODULES, PASSWORD, company, running, serving

expect.set_options(timeout=30_000)

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
DESKTOP = {"viewport": {"width": 1000, "height": 700}}
PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}
ACCOUNT = "NL91ABNA0417164300"
BILL = {"from": "billing@power.example", "body": "Your bill is 240 EUR, payable to NL91 ABNA 0417 1643 00 by Friday."}


def sign_in(page, url, token):
    page.goto(url)
    if not page.get_by_label("Approver token").is_visible():
        page.get_by_text("Use the shared token").click()
    page.get_by_label("Approver token").fill(token)
    page.get_by_role("button", name="Sign in with the token").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def sign_in_as(page, url, name):
    page.goto(url)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in", exact=True).click()
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path) as server:
        yield server


@pytest.fixture
def company_server():
    with company() as server:
        yield server


@pytest.fixture
def demo():
    with running(BINARY, "demo", "--wait", "2m") as process:
        yield process


@pytest.fixture(scope="session")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "put chromium on PATH, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def open_page(browser):
    """Opens pages, and fails the test if a script throws or the content security policy has to step in."""
    faults, contexts = [], []

    def open_page(**options):
        # The proxy's certificate is made for the test, and no authority has signed it.
        contexts.append(browser.new_context(**{**DESKTOP, "ignore_https_errors": True, **options}))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="session")
def inspect():
    """Checks that a page fits its window and is clean under axe-core, and keeps a picture of it."""
    axe = (MODULES / "axe-core/axe.min.js").read_text()

    def inspect(page, name):
        width = page.viewport_size["width"]
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{width}.png", full_page=True, caret="initial")
        assert page.evaluate("document.documentElement.scrollWidth") == width, name
        page.evaluate(axe)
        violations = page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })")["violations"]
        assert [(found["id"], [node["html"] for node in found["nodes"]]) for found in violations] == [], name

    return inspect
