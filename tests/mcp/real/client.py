"""The official Python client, through the proxy: the reference servers, and a modern server of its own SDK."""

import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters, types

GATEWRIGHT, MODULES = sys.argv[1], Path(sys.argv[2])


def proxied(folder, *server):
    """Drafts a policy for the server, as a new user does, and gives the command that guards it."""
    policy = str(folder / f"{Path(server[0]).name}.gate")
    subprocess.run([GATEWRIGHT, "init", "-o", policy, "--", *server], check=True)
    subprocess.run([GATEWRIGHT, "check", "--strict", policy], check=True)
    args = ["mcp", policy, "--state", str(folder / "state"), "--verifier", "off", "--", *server]
    return StdioServerParameters(command=GATEWRIGHT, args=args)


class Person:
    def __init__(self):
        self.asked, self.approves = [], True

    async def __call__(self, context, params):
        self.asked.append(params.message)
        if not params.message.startswith("Gatewright"):
            return types.ElicitResult(action="accept", content={"name": "Ann"})
        return types.ElicitResult(action="accept", content={"approve": self.approves})


async def filesystem(folder):
    files, person = folder / "files", Person()
    files.mkdir()
    (files / "a.txt").write_text("héllo")
    command = proxied(folder, str(MODULES / ".bin/mcp-server-filesystem"), str(files))
    async with Client(command, elicitation_callback=person) as client:
        read = await client.call_tool("read_text_file", {"path": str(files / "a.txt")})
        assert read.content[0].text == "héllo" and not person.asked, read
        await client.call_tool("write_file", {"path": str(files / "b.txt"), "content": "yes"})
        assert (files / "b.txt").read_text() == "yes" and not person.asked
        # A hidden file is not part of the workspace.
        await client.call_tool("write_file", {"path": str(files / ".b"), "content": "yes"})
        assert (files / ".b").read_text() == "yes" and len(person.asked) == 1
        person.approves = False
        refused = await client.call_tool("write_file", {"path": str(files / ".c"), "content": "no"})
        assert refused.is_error and not (files / ".c").exists()


async def everything(folder):
    steps = []

    async def progress(done, total, message):
        steps.append(done)

    command = proxied(folder, str(MODULES / ".bin/mcp-server-everything"))
    async with Client(command, elicitation_callback=Person()) as client:
        assert "image" in [block.type for block in (await client.call_tool("get-tiny-image", {})).content]
        assert (await client.call_tool("get-structured-content", {"location": "Chicago"})).structured_content
        await client.call_tool(
            "trigger-long-running-operation", {"duration": 0.2, "steps": 2}, progress_callback=progress
        )
        assert steps == [1, 2], steps
        assert (await client.read_resource((await client.list_resources()).resources[0].uri)).contents
        assert (await client.get_prompt("simple-prompt")).messages


async def modern(folder):
    person, command = Person(), proxied(folder, sys.executable, str(Path(__file__).with_name("server.py")))
    async with Client(command, elicitation_callback=person) as client:
        assert client.protocol_version == "2026-07-28"
        result = await client.call_tool("test_input_required_result_multi_round", {})
        assert not result.is_error, result
        assert [message.startswith("Gatewright") for message in person.asked] == [True, False, False], person.asked


for check in [filesystem, everything, modern]:
    with tempfile.TemporaryDirectory() as place:
        anyio.run(check, Path(place).resolve())
    print(f"Python client, {check.__name__}: ok")
