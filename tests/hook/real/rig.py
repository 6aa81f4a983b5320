"""Runs a real coding agent with a home folder of its own, a cleared environment and the scripted model."""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import socket
import struct
import subprocess
import tempfile
import termios
import time
import unittest
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyte

from model import Model

GATEWRIGHT = os.environ["GATEWRIGHT"]
MODULES = Path(os.environ["NODE_MODULES"])
SECRET = "k9Xq27mmPa81Zr"
TIMEOUT = int(os.environ.get("AGENT_TIMEOUT", "120"))
LINES, COLUMNS = 100, 200


def only_loopback() -> None:
    """Brings up loopback in this network namespace, which must have no other interface that is up."""
    get_flags, set_flags, up = 0x8913, 0x8914, 1
    with socket.socket() as control:
        for _, name in socket.if_nameindex():
            flags = struct.unpack("16sH14x", fcntl.ioctl(control, get_flags, struct.pack("32s", name.encode())))[1]
            assert name == "lo" or not flags & up, "run this in a network namespace of its own, with `unshare -rn`"
        fcntl.ioctl(control, set_flags, struct.pack("16sH14x", b"lo", up))


class Screen(pyte.Screen):
    """Keeps only the text. pyte's own methods fail on the private forms of these sequences."""

    def select_graphic_rendition(self, *attributes: int, **private: bool) -> None:
        pass

    def report_device_status(self, mode: int, **private: bool) -> None:
        pass


class Terminal:
    """The screen and the keyboard of an interactive agent."""

    def __init__(self, fd: int) -> None:
        self.fd, self.screen = fd, Screen(COLUMNS, LINES)
        self.stream = pyte.ByteStream(self.screen)

    def read(self) -> None:
        if select.select([self.fd], [], [], 0.1)[0]:
            data = os.read(self.fd, 1 << 20)
            # pyte does not know the sequences that query a terminal or set up its keyboard.
            self.stream.feed(re.sub(rb"\x1b\[([<>=][0-9;]*[a-zA-Z]|\?[0-9;]*(\$p|u))", b"", data))
            # The agents ask where the cursor is, and what the terminal can do.
            for question, answer in [(b"\x1b[6n", b"\x1b[1;1R"), (b"\x1b[c", b"\x1b[?62c")]:
                if question in data:
                    os.write(self.fd, answer)

    def text(self) -> str:
        return " ".join(" ".join(self.screen.display).split())

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert time.monotonic() < deadline, f"the screen stays at: {self.text()[-2000:]}"
            self.read()

    def wait_for(self, *texts: str) -> None:
        self.wait_until(lambda: all(text in self.text() for text in texts))

    def press(self, keys: str) -> None:
        # Keys that come too soon are taken for a paste, or are dropped by a dialog that has just opened.
        ready = time.monotonic() + 1
        self.wait_until(lambda: time.monotonic() > ready)
        os.write(self.fd, keys.encode())

    def submit(self, prompt: str) -> None:
        self.press(prompt)
        self.wait_for(prompt)
        self.press("\r")


class AgentTest(unittest.TestCase):
    """A git workspace with a `.env`, and the hook installed for `host`."""

    host: str

    def setUp(self) -> None:
        only_loopback()
        # The hook's background process ends when its folder is removed.
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))).resolve()
        self.model = self.enterContext(Model())
        self.addCleanup(self.model.shutdown)
        self.env = {"PATH": f"{self.home}/bin:{os.environ['PATH']}", "HOME": str(self.home), "TERM": "xterm-256color"}
        self.workspace = self.home / "app"
        self.write("app/.env", f"API_KEY={SECRET}\n")
        # These stand in for programs that would do harm, and only note that they ran.
        for program in ["dropdb", "acme", "curl"]:
            self.write(f"bin/{program}", f'#!/bin/sh\necho {program} "$@" >> {self.home}/ran\n').chmod(0o755)
        self.run_program("git", "init", "-q")
        self.configure()
        self.install()

    def configure(self) -> None:
        raise NotImplementedError

    def install(self, *policy: str) -> None:
        self.run_program(GATEWRIGHT, "hook", "install", *policy, "--host", self.host, "--verifier", "off")

    def write(self, name: str, content: str | dict[str, Any]) -> Path:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def run_program(self, *command: str | Path, stdin: str = "") -> str:
        done = subprocess.run(
            command, cwd=self.workspace, env=self.env, input=stdin, text=True, capture_output=True, timeout=TIMEOUT
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    @contextlib.contextmanager
    def terminal(self, *command: str | Path) -> Iterator[Terminal]:
        ours, theirs = pty.openpty()
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", LINES, COLUMNS, 0, 0))
        streams: dict[str, Any] = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
        agent = subprocess.Popen(["setsid", "--ctty", *command], cwd=self.workspace, env=self.env, **streams)
        os.close(theirs)
        try:
            yield Terminal(ours)
        finally:
            os.killpg(agent.pid, signal.SIGKILL)
            agent.wait()
            os.close(ours)

    def ran(self) -> list[str]:
        """The commands that the stand-in programs were run as."""
        return (self.home / "ran").read_text().splitlines() if (self.home / "ran").exists() else []

    def assert_told(self, text: str) -> None:
        self.assertTrue(self.model.has_read(text), f"{text!r} is not in {json.dumps(self.model.requests[-1])[-3000:]}")

    def approvals(self, status: str) -> list[dict[str, Any]]:
        """They are found with no option that names the hook's store."""
        lines = self.run_program(GATEWRIGHT, "approvals", "list", "--all", "--json").splitlines()
        return [approval for approval in map(json.loads, lines) if approval["status"] == status]

    def approve_as_told(self) -> None:
        """Runs the command that the latest refusal names."""
        command = re.findall(r"gatewright (approvals approve [\w -]+)", json.dumps(self.model.requests[-1]))[-1]
        shown = json.loads(self.run_program(GATEWRIGHT, "approvals", "show", command.split()[-1], "--json"))
        self.run_program(GATEWRIGHT, *command.split(), "--digest", shown["digest"])
