#!/usr/bin/env python3
"""Installs this machine's wheel and npm package outside the checkout, and uses each as a newcomer would."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from build_packages import run

PYTHON_PROGRAM = """
from gatewright import Gate
conversation = Gate("my.gate").conversation("ann")
conversation.user("Read my mail.")
print(conversation.authorize("read_inbox", {}).verdict)
"""
NODE_PROGRAM = """
import { Gate } from "gatewright";
const conversation = await new Gate("my.gate").conversation("ann");
await conversation.user("Read my mail.");
console.log((await conversation.authorize("read_inbox", {})).verdict);
"""


def use(folder: Path, command: list[str], program: list[str]) -> None:
    # The demo opens a request, waits for nobody, and ends.
    demo = run(*command, "demo", "--wait", "0s", cwd=folder)
    (folder / "my.gate").write_text(run(*command, "policy", "bills", cwd=folder))
    verdict = run(*program, cwd=folder).strip()
    if "confirm" not in demo or verdict != "allow":
        sys.exit(f"the package does not work:\n{demo}\n{verdict}")


def try_wheel(dist: Path, folder: Path) -> None:
    venv.create(folder / "venv")
    scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    python = str(scripts / "python")
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    # Of the wheels here, pip takes the one for this platform. Only its dependencies come from the index.
    run(*pip, "--no-index", "--no-deps", "--find-links", dist, "gatewright")
    run(*pip, "gatewright")
    use(folder, [str(scripts / "gatewright")], [python, "-c", PYTHON_PROGRAM])


def try_npm(dist: Path, folder: Path) -> None:
    platform = run("node", "-p", "`${process.platform}-${process.arch}`").strip()
    packages = [*dist.glob("gatewright-[0-9]*.tgz"), *dist.glob(f"gatewright-{platform}-*.tgz")]
    (folder / "package.json").write_text("{}")
    run("npm", "install", "--no-audit", "--no-fund", "--silent", *packages, cwd=folder)
    (folder / "first.mjs").write_text(NODE_PROGRAM)
    use(folder, ["npm", "exec", "--no", "--", "gatewright"], ["node", "first.mjs"])


def main() -> None:
    dist = Path(sys.argv[1]).resolve()
    for name in [name for name in os.environ if name.startswith("GATEWRIGHT_")]:
        del os.environ[name]
    for attempt in (try_wheel, try_npm):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            os.environ["XDG_STATE_HOME"] = folder
            try:
                attempt(dist, Path(folder))
            except subprocess.CalledProcessError as error:
                sys.exit(f"{error}\n{error.stdout}")
    print("The wheel and the npm package work.")


if __name__ == "__main__":
    main()
