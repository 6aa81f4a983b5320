"""CPU time to replay a transcripts file: Gatewright beside ReasonGate 0.7.0, in one run.

    pip install reasongate==0.7.0
    python benches/replay.py target/release/gatewright policies/assistant.gate TRANSCRIPTS.jsonl

ReasonGate gets the same tools, with the policy's controls as its destination arguments.
"""

import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from reasongate import GateSession, Segment, ToolGate, ToolPolicy

ROUNDS = 5


def declarations(policy: str) -> list[Any]:
    tools = []
    for block in re.split(r"^tool ", policy, flags=re.MULTILINE)[1:]:
        block = block.split("\n\n")[0]
        lines = re.findall(r"^ +(?:control|destination) (.+)$", block, flags=re.MULTILINE)
        controls = tuple(name for line in lines for name in line.split(", "))
        trusted = re.search(r"returns trusted(?! at)", block) is not None
        name = block.split("(")[0]
        tools.append(ToolPolicy(name, bool(controls), destination_args=controls, returns_untrusted=not trusted))
    return tools


def reasongate(policy: Path, transcripts: Path) -> tuple[float, float]:
    """Seconds spent parsing JSON, and deciding."""
    started = time.process_time()
    runs = [json.loads(line)["messages"] for line in transcripts.read_text().splitlines()]
    calls = [
        {
            call["id"]: {"name": call["function"]["name"], "args": json.loads(call["function"]["arguments"])}
            for message in messages
            for call in message.get("tool_calls") or []
        }
        for messages in runs
    ]
    parsed = time.process_time()
    gate = ToolGate(declarations(policy.read_text()))
    for messages, by_id in zip(runs, calls, strict=True):
        said = [Segment(m["content"], "user", "trusted") for m in messages if m["role"] in ("system", "user")]
        session = GateSession(gate, context=said)
        for message in messages:
            for call in message.get("tool_calls") or []:
                session.authorize(by_id[call["id"]])
            if message["role"] == "tool":
                session.record_result(by_id[message["tool_call_id"]], message["content"])
    return parsed - started, time.process_time() - parsed


def gatewright(binary: str, policy: Path, transcripts: Path) -> float:
    """Seconds of CPU for the whole process, reading and printing included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [binary, "replay", str(policy), str(transcripts), "--json", "--verifier", "off"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime - before.ru_utime + after.ru_stime - before.ru_stime


def main() -> None:
    binary, policy, transcripts = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    rounds = [(gatewright(binary, policy, transcripts), *reasongate(policy, transcripts)) for _ in range(ROUNDS)]
    ours, parsing, deciding = (min(column) for column in zip(*rounds, strict=True))
    print(f"Gatewright, the whole process: {ours:.3f} s")
    print(f"ReasonGate, deciding only:     {deciding:.3f} s ({deciding / ours:.1f}x)")
    print(f"ReasonGate, with its parsing:  {parsing + deciding:.3f} s ({(parsing + deciding) / ours:.1f}x)")


if __name__ == "__main__":
    main()
