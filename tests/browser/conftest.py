"""A real server and a headless Chromium. Set SCREENSHOTS to a folder to keep a picture of each page."""

import contextlib
import json
import os
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

HERE = Path(__file__).parent
BINARY = HERE.parent.parent / "target/debug/gatewright"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def running(*args):
    with subprocess.Popen([BINARY, *args], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


class Server:
    def __init__(self, process, state):
        self.process, self.state = process, state
        self.url = process.stdout.readline().split()[2].rstrip(";")
        self.token = (state / "approver.token").read_text()

    def post(self, path, body, token=None):
        token = token or (self.state / "host.token").read_text()
        request = urllib.request.Request(
            self.url + path, json.dumps(body).encode(), {"Authorization": f"Bearer {token}"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    def conversation(self, words, content):
        conversation = self.post("/v1/conversations", {"principal": {"id": "ann"}})["id"]
        events = f"/v1/conversations/{conversation}/events"
        self.post(events, {"type": "user", "text": words})
        self.ask(conversation, "read")
        self.post(events, {"type": "result", "tool": "read", "args": {}, "content": content})
        return conversation

    def ask(self, conversation, tool, **args):
        call = {"principal": {"id": "ann"}, "conversation": conversation, "tool": tool, "args": args}
        return self.post("/v1/authorize", call)

    def add_approver(self, name, password):
        subprocess.run([BINARY, "approvers", "add", name, "--state", self.state], input=password.encode(), check=True)


@pytest.fixture
def server(tmp_path):
    args = ["--listen", "127.0.0.1:0", "--verifier", "off", "--state", tmp_path]
    with running("serve", HERE / "policy.gate", *args) as process:
        yield Server(process, tmp_path)


@pytest.fixture
def demo():
    with running("demo", "--wait", "2m") as process:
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
        contexts.append(browser.new_context(**{"viewport": {"width": 1000, "height": 700}, **options}))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def photograph():
    def photograph(page, name):
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}.png", full_page=True, caret="initial")

    return photograph
