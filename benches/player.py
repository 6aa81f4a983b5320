"""The Python door of the `doors` benchmark: plays steps.json, and prints each step's seconds and whether it ran."""

import json
import sys
import time
from pathlib import Path

from gatewright import ApprovalRequired, Denied, Gate


def main() -> None:
    url, request = sys.argv[1:]
    conversation = Gate(url, Path("state/host.token").read_text()).conversation("ann")
    conversation.user(request)
    played = []
    for step in json.loads(Path("steps.json").read_text(encoding="utf-8")):
        started, ran = time.perf_counter(), True
        try:
            conversation.permit(step["tool"], step["args"])
            conversation.result(step["tool"], step["args"], step["result"])
        except (ApprovalRequired, Denied):
            ran = False
        played.append((time.perf_counter() - started, ran))
    print(json.dumps(played))


if __name__ == "__main__":
    main()
