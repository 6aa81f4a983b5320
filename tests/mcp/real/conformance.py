"""Runs the MCP conformance scenarios directly and through the proxy. What passes directly must pass through it."""

import json
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import server

GATEWRIGHT, MODULES = sys.argv[1], Path(sys.argv[2])
FIXTURE = [sys.executable, server.__file__]
REVISIONS = ["2025-11-25", "2026-07-28"]


def start(stack, command):
    process = stack.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    )
    stack.callback(process.terminate)
    return process


def serve_fixture(stack):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    process = start(stack, [*FIXTURE, str(address[1])])
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(address) == 0:
                return f"http://127.0.0.1:{address[1]}/mcp"
        time.sleep(0.1)
    sys.exit("the fixture server did not start")


def serve_proxy(stack, folder, upstream):
    options = ["--state", folder / "state", "--verifier", "off", "--listen", "127.0.0.1:0"]
    return start(stack, [GATEWRIGHT, "mcp", folder / "policy.gate", *options, *upstream]).stdout.readline().split()[-1]


def scenarios(url, revision):
    """Each scenario's checks."""
    with tempfile.TemporaryDirectory() as out:
        command = [MODULES / ".bin/conformance", "server", "--url", url, "--requirements", revision, "-o", out]
        subprocess.run(command, capture_output=True, check=False)
        found = defaultdict(list)
        for file in Path(out).rglob("checks.json"):
            # The folder is `server-NAME-TIMESTAMP`.
            found[file.parent.name.removeprefix("server-").rsplit("-", 6)[0]] += json.loads(file.read_text())
        return found


def faults(checks):
    return {check["id"]: check.get("errorMessage") for check in checks if check["status"] == "FAILURE"}


def main(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    tools = [*server.CONTENT, *server.FORMS, *server.ROUNDS, *server.OTHERS]
    declared = "".join(f"tool {name}(..) {{ returns untrusted }}\n" for name in tools)
    (folder / "policy.gate").write_text(declared + "allow all on *\n")
    direct = serve_fixture(stack)
    urls = {"direct": direct, "HTTP server": serve_proxy(stack, folder, ["--url", direct])}
    urls["stdio server"] = serve_proxy(stack, folder, ["--", *FIXTURE])
    with ThreadPoolExecutor(2) as pool:
        runs = {
            (way, rev): pool.submit(scenarios, url, rev) for way, url in reversed(urls.items()) for rev in REVISIONS
        }
    lost = []
    for (way, revision), run in runs.items():
        got = run.result()
        passing = [name for name, checks in runs["direct", revision].result().items() if not faults(checks)]
        assert len(passing) >= 25, f"only {passing} pass directly"
        failing = {name: faults(got[name]) for name in passing if not got[name] or faults(got[name])}
        print(f"{revision}, {way}: {len(passing) - len(failing)} of {len(passing)} pass ({len(got)} run)")
        lost += [f"{revision}, {way}: {name}: {why}" for name, why in failing.items()]
    return "\n".join(lost) or None


with ExitStack() as processes:
    sys.exit(main(processes))
