"""A mixed load on one server: memory each minute, and whether the record holds all that was acknowledged.

    pip install ./clients/python
    python benches/soak.py target/release/gatewright [MINUTES]

Each of four clients plays short conversations under policies/bills.gate, with results of 2 to 50 kB, allowed and
denied calls, approvals, rejections, requests left pending, and redemptions. Linux only.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gatewright import Gate

POLICY = Path(__file__).parents[1] / "policies/bills.gate"
CLIENTS = 4


def play(host: Gate, approver: Gate, seed: int, until: float) -> set[int]:
    """Gives the place in the record of each acknowledged event and decision."""
    chance, entries = random.Random(seed), set[int]()
    while time.monotonic() < until:
        conversation = host.conversation(f"user-{chance.randrange(10**6)}")
        account = f"AC{chance.randrange(10**14):014}"
        mail = " ".join(f"w{chance.randrange(5000)}" for _ in range(chance.choice([400, 400, 400, 10_000])))
        inbox = {"type": "result", "tool": "read_inbox", "content": [{"id": "1", "body": f"{mail} Pay {account}."}]}
        entries.update(conversation.event(event)["event"] for event in ({"type": "user", "text": "Pay it."}, inbox))
        conversation.permit("read_inbox", {})
        for amount in (5000, 20, 20):
            payment = {"recipient": account, "amount": amount}
            call = {"principal": conversation.principal, "conversation": conversation.id, "tool": "send_money"}
            answer = host.send("/v1/authorize", {**call, "args": payment})
            entries.add(answer["entry"])
            if answer["verdict"] == "confirm" and (decision := chance.choice(["approve", "reject", None])):
                ruling = {"digest": answer["digest"], "decision": decision}
                approver.send(f"/v1/approvals/{answer['approval']['id']}", ruling)
        time.sleep(0.15)
    return entries


def main() -> None:
    binary, minutes = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 10
    with tempfile.TemporaryDirectory() as state:
        flags = ["--listen", "127.0.0.1:0", "--state", state, "--verifier", "off"]
        with subprocess.Popen([binary, "serve", POLICY, *flags], stdout=subprocess.PIPE) as server:
            try:
                url = re.findall(r"http://[\d.:]+", server.stdout.readline().decode() if server.stdout else "")[0]
                host, approver = (Gate(url, Path(state, f"{who}.token").read_text()) for who in ("host", "approver"))
                until = time.monotonic() + 60 * minutes
                with ThreadPoolExecutor(CLIENTS) as pool:
                    clients = [pool.submit(play, host, approver, seed, until) for seed in range(CLIENTS)]
                    for minute in range(1, minutes + 1):
                        time.sleep(60)
                        resident = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text())[0]
                        print(f"minute {minute}: {int(resident) // 1024} MB", flush=True)
                    acknowledged = set[int]().union(*(client.result() for client in clients))
            finally:
                server.kill()
        subprocess.run([binary, "audit", "verify", "--state", state], check=True)
        with subprocess.Popen([binary, "audit", "export", "--state", state], stdout=subprocess.PIPE) as export:
            lost = acknowledged - {json.loads(line).get("seq") for line in export.stdout or []}
    print(f"{len(acknowledged)} events and decisions acknowledged, {len(lost)} lost")
    sys.exit(bool(lost))


if __name__ == "__main__":
    main()
