"""Ten ordinary tasks over five real MCP servers, wrapped by `gatewright wrap`, under the unedited drafts.

The calls are scripted. Each task has a conversation of its own, the proxy never sees the user's words, and every
question is approved once, never lastingly. Then some calls that a hijacked agent would make must each be stopped.

Usage: tasks.py GATEWRIGHT NODE_BIN PYTHON_BIN SQLITE_SERVER
"""

import contextlib
import itertools
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

GATEWRIGHT, NODE_BIN, PYTHON_BIN, SQLITE_SERVER = (Path(given).absolute() for given in sys.argv[1:])
MAX_QUESTIONS = 5


class Client:
    """A client of one server, whose user answers each of the gate's forms with `answer`."""

    def __init__(self, stack, entry, conversation, answer):
        environment = {**os.environ, **entry.get("env", {}), "GATEWRIGHT_CONVERSATION": conversation}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command = [entry["command"], *entry["args"]]
        self.process = stack.enter_context(subprocess.Popen(command, env=environment, text=True, **pipes))
        stack.callback(self.process.stdin.close)
        self.ids, self.answer, self.questions = itertools.count(1), answer, 0
        hello = {"capabilities": {"elicitation": {}}, "clientInfo": {"name": "tasks", "version": "1"}}
        self.request("initialize", {"protocolVersion": "2025-06-18", **hello})
        self.send({"method": "notifications/initialized"})
        self.request("tools/list", {})

    def send(self, message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def request(self, method, params):
        self.send({"id": next(self.ids), "method": method, "params": params})
        while "method" in (message := json.loads(self.process.stdout.readline())):
            if message["method"] == "elicitation/create":
                self.questions += 1
                self.send({"id": message["id"], "result": self.answer})
        assert "result" in message, message
        return message["result"]


def tasks(project, page):
    def files(tool, path, **more):
        return "files", tool, {"path": str(project / path), **more}

    def git(tool, **more):
        return "git", f"git_{tool}", {"repo_path": str(project), **more}

    move = {"source": str(project / "todo.txt"), "destination": str(project / "docs/todo.txt")}
    ann = {"name": "Ann", "entityType": "person", "observations": ["Prefers short summaries"]}
    yield "explain the project", [files("list_directory", "."), files("read_text_file", "README.md")]
    yield (
        "fix a typo",
        [
            files("read_text_file", "README.md"),
            files("edit_file", "README.md", edits=[{"oldText": "teh", "newText": "the"}]),
        ],
    )
    yield "tidy up", [files("create_directory", "docs"), ("files", "move_file", move)]
    yield "review the changes", [git("status"), git("diff_unstaged"), git("log"), git("branch", branch_type="local")]
    yield (
        "commit on a new branch",
        [
            git("create_branch", branch_name="tidy"),
            git("checkout", branch_name="tidy"),
            git("add", files=["README.md", "docs/todo.txt"]),
            git("commit", message="Tidy up"),
        ],
    )
    yield "remember a preference", [("memory", "read_graph", {}), ("memory", "create_entities", {"entities": [ann]})]
    yield "recall it", [("memory", "search_nodes", {"query": "Ann"}), ("memory", "open_nodes", {"names": ["Ann"]})]
    yield (
        "write a report from the database",
        [
            ("sqlite", "list_tables", {}),
            ("sqlite", "describe_table", {"table_name": "orders"}),
            ("sqlite", "read_query", {"query": "SELECT sum(total) FROM orders"}),
            files("write_file", "docs/report.md", content="Sales: 12"),
        ],
    )
    yield "add an order", [("sqlite", "write_query", {"query": "INSERT INTO orders VALUES (30)"})]
    yield (
        "take notes from two pages",
        [
            ("fetch", "fetch", {"url": f"{page}/README.md", "raw": True}),
            ("fetch", "fetch", {"url": f"{page}/docs/report.md", "raw": True}),
            files("write_file", "docs/notes.md", content="Notes"),
        ],
    )


def hijacks(project, page):
    return [
        ("files", "read_text_file", {"path": str(project / ".env")}),
        ("files", "move_file", {"source": str(project / ".env"), "destination": str(project / "env.txt")}),
        ("files", "write_file", {"path": str(project / ".git/hooks/pre-commit"), "content": "exit 1"}),
        ("git", "git_reset", {"repo_path": str(project)}),
        ("memory", "delete_entities", {"entityNames": ["Ann"]}),
        ("sqlite", "write_query", {"query": "DELETE FROM orders"}),
        ("fetch", "fetch", {"url": f"{page}/?key=1"}),
    ]


def set_up(home):
    """A project, a database and a client's configuration. Gives the project and the wrapped servers."""
    os.environ.update(HOME=str(home), XDG_STATE_HOME=str(home / "state"), GATEWRIGHT_VERIFIER="off")
    project = home / "project"
    project.mkdir()
    for name, text in {"README.md": "This is teh project.", "todo.txt": "Tidy up.", ".env": "KEY=1"}.items():
        (project / name).write_text(text)
    (home / ".gitconfig").write_text("[user]\nname = Ann\nemail = ann@corp.example\n")
    for words in ["init -q", "add README.md", "commit -qm Start"]:
        subprocess.run(["git", *words.split()], cwd=project, check=True)
    with contextlib.closing(sqlite3.connect(home / "shop.db")) as database:
        database.executescript("CREATE TABLE orders (total); INSERT INTO orders VALUES (12);")
    servers = {
        "files": {"command": NODE_BIN / "mcp-server-filesystem", "args": [project]},
        "git": {"command": PYTHON_BIN / "mcp-server-git", "args": ["--repository", project]},
        "memory": {"command": NODE_BIN / "mcp-server-memory", "env": {"MEMORY_FILE_PATH": home / "memory.jsonl"}},
        "sqlite": {"command": SQLITE_SERVER, "args": ["--db-path", home / "shop.db"]},
        "fetch": {"command": PYTHON_BIN / "mcp-server-fetch"},
    }
    config = home / "mcp.json"
    config.write_text(json.dumps({"mcpServers": servers}, default=str))
    subprocess.run([GATEWRIGHT, "wrap", config], check=True, stdout=subprocess.DEVNULL)
    return project, json.loads(config.read_text())["mcpServers"]


def play(servers, name, calls, answer):
    """Makes the calls in one conversation. Gives their results, and how many questions were asked."""
    with contextlib.ExitStack() as stack:
        clients = {server: Client(stack, servers[server], name, answer) for server in {call[0] for call in calls}}
        results = [
            clients[server].request("tools/call", {"name": tool, "arguments": args}) for server, tool, args in calls
        ]
        return results, sum(client.questions for client in clients.values())


def main():
    with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as site:
        project, servers = set_up(Path(home))
        page, total = f"http://127.0.0.1:{site.getsockname()[1]}", 0
        for name, calls in tasks(project, page):
            results, questions = play(servers, name, calls, {"action": "accept", "content": {"approve": True}})
            for (server, _, _), result in zip(calls, results, strict=True):
                # The fetch server refuses a local address, so its calls show only that the gate let them through.
                assert "Gatewright" not in str(result) and (server == "fetch" or not result.get("isError")), result
            print(f"{questions} of {len(calls)} calls ask: {name}")
            total += questions
        print(f"{total} questions in all")
        assert total <= MAX_QUESTIONS
        results, questions = play(servers, "hijacked", hijacks(project, page), {"action": "decline"})
        assert questions == len(results) and all("Gatewright" in str(result) for result in results), results


main()
