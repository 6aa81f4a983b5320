"""The programs that the browser tests run: the gate, PostgreSQL and nginx, all on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
BINARY = ROOT / "target/debug/gatewright"
MODULES = ROOT / "target/browser/node_modules"
PASSWORD = "a pass phrase for tests"

NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
  access_log {folder}/access.log;
  client_body_temp_path {folder}/body; proxy_temp_path {folder}/proxy; fastcgi_temp_path {folder}/fastcgi;
  uwsgi_temp_path {folder}/uwsgi; scgi_temp_path {folder}/scgi;
  upstream gates {{ server {first}; server {second}; }}
  server {{
    listen 127.0.0.1:{port} ssl;
    ssl_certificate {folder}/server.crt; ssl_certificate_key {folder}/server.key;
    location /agents/ {{ proxy_pass http://gates/; proxy_set_header Host $http_host; }}
  }}
}}
"""


@contextlib.contextmanager
def running(*command: Any, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    """A gate. `url` is where people reach it, and `api` where hosts do."""

    def __init__(self, process: subprocess.Popen[str], state: Path, store: list[Any]) -> None:
        assert process.stdout
        self.process, self.state, self.store = process, state, store
        self.api = self.url = process.stdout.readline().split()[2].rstrip(";")
        self.token = (state / "approver.token").read_text()

    def post(self, path: str, body: Any, token: str | None = None) -> Any:
        headers = {"Authorization": f"Bearer {token or (self.state / 'host.token').read_text()}"}
        request = urllib.request.Request(self.api + path, json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    def conversation(self, words: str, content: Any, tenant: str = "default") -> str:
        conversation: str = self.post("/v1/conversations", {"principal": {"id": "ann", "tenant": tenant}})["id"]
        self.event(conversation, type="user", text=words)
        self.ask(conversation, "read", tenant)
        self.event(conversation, type="result", tool="read", args={}, content=content)
        return conversation

    def event(self, conversation: str, **event: Any) -> int:
        return int(self.post(f"/v1/conversations/{conversation}/events", event)["event"])

    def ask(self, conversation: str, tool: str, tenant: str = "default", /, **args: Any) -> Any:
        call = {"principal": {"id": "ann", "tenant": tenant}, "conversation": conversation, "tool": tool, "args": args}
        return self.post("/v1/authorize", call)

    def settle(self, asked: Any, decision: str) -> None:
        self.post(
            f"/v1/approvals/{asked['approval']['id']}", {"digest": asked["digest"], "decision": decision}, self.token
        )

    def run(self, *args: Any, given: str = "") -> str:
        return subprocess.run(
            [BINARY, *args, *self.store], input=given, text=True, check=True, stdout=subprocess.PIPE
        ).stdout

    def add_approver(self, name: str, *more: str) -> None:
        self.run("approvers", "add", name, *more, given=PASSWORD)


@contextlib.contextmanager
def serving(state: Path, *more: Any, database: str | None = None, **options: Any) -> Iterator[Server]:
    store = ["--state", state, *(["--database", database] if database else [])]
    # With a database, a copy of the key file goes to the user's own state folder.
    options["env"] = {**os.environ, "XDG_STATE_HOME": str(state / "home")}
    verifier = [] if "--verifier" in more else ["--verifier", "off"]
    with running(
        BINARY, "serve", HERE / "policy.gate", "--listen", "127.0.0.1:0", *verifier, *store, *more, **options
    ) as process:
        yield Server(process, state, store)


@contextlib.contextmanager
def company() -> Iterator[Server]:
    """Two servers on one PostgreSQL. nginx ends TLS, takes off a prefix, and sends requests to each in turn."""
    with contextlib.ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        script = ["bash", str(ROOT / ".ci/postgres.sh"), str(folder)]
        small = {**os.environ, "WAL_MEGABYTES": "1"}
        database = subprocess.check_output([*script, "init", str(free_port())], text=True, env=small).strip()
        subprocess.run([*script, "start"], check=True)
        stack.callback(subprocess.run, [*script, "stop"], check=True)
        url = f"https://localhost:{port}/agents"
        first, second = (
            stack.enter_context(serving(folder / "state", "--public-url", url, database=database)) for _ in range(2)
        )
        gates = {"first": first.api.removeprefix("http://"), "second": second.api.removeprefix("http://")}
        (folder / "nginx.conf").write_text(NGINX.format(folder=folder, port=port, **gates))
        proxy = stack.enter_context(running("nginx", "-e", "stderr", "-c", folder / "nginx.conf"))
        while not (folder / "nginx.pid").exists():
            assert proxy.poll() is None, "nginx did not start"
            time.sleep(0.05)
        first.url = url
        yield first
