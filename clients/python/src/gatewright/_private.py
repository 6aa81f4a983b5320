"""A gate that runs as a child of this program."""

import hashlib
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path

from ._types import GateError

StrPath = str | os.PathLike[str]


def find_binary() -> str:
    """`$GATEWRIGHT_BINARY`, or else the `gatewright` program in this package's wheel, or else the one on the path."""
    if given := os.environ.get("GATEWRIGHT_BINARY"):
        return given
    for distribution in importlib.metadata.distributions(name="gatewright"):
        for file in distribution.files or ():
            if file.name in ("gatewright", "gatewright.exe") and os.path.isfile(path := str(file.locate())):
                return os.path.normpath(path)
    if found := shutil.which("gatewright"):
        return found
    raise GateError("cannot find the `gatewright` program; put it on the path, or set GATEWRIGHT_BINARY")


def _default_state(policy: Path) -> Path:
    """A folder for each policy. It outlasts the program, so that a daily cap does, and is out of the agent's way."""
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    base = base if base.is_absolute() else Path.home() / ".local/state"
    return base / "gatewright/private" / hashlib.sha256(os.fsencode(policy)).hexdigest()[:16]


class PrivateServer:
    """`gatewright serve` on a free loopback port. It stops when its input closes, so it cannot outlive this program."""

    def __init__(self, policy: StrPath, state: StrPath | None, options: Sequence[str]) -> None:
        policy = Path(os.path.abspath(policy))
        self.state = Path(os.path.abspath(state)) if state else _default_state(policy)
        self.binary = find_binary()
        command = [self.binary, "serve", str(policy), "--state", str(self.state), "--until-input-ends", *options]
        environment = {"GATEWRIGHT_LOG_LEVEL": "warn", **os.environ, "GATEWRIGHT_LISTEN": "127.0.0.1:0"}
        environment.pop("GATEWRIGHT_PUBLIC_URL", None)
        pipe = subprocess.PIPE
        try:
            # In a session of its own, it survives a Ctrl-C that this program handles.
            process = subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.STDOUT,
                env=environment,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            raise GateError(f"cannot start {self.binary}: {error}") from error
        self.stop = weakref.finalize(self, _stop, process, os.getpid())
        said: list[str] = []
        for line in process.stdout or ():
            if listening := re.match(r"listening on (http://[^;]+);", line):
                self.url = listening[1]
                threading.Thread(target=_pass_on, args=(said, process), daemon=True).start()
                return
            said.append(line)
        self.stop()
        _pass_on([], process)
        raise GateError(f"the gate did not start:\n{''.join(said).rstrip()}")

    def token(self, role: str) -> str:
        return (self.state / f"{role}.token").read_text()


def _pass_on(earlier: Iterable[str], process: subprocess.Popen[str]) -> None:
    """Copies the server's warnings to standard error."""
    sys.stderr.writelines(earlier)
    if process.stdout:
        with process.stdout as lines:
            for line in lines:
                sys.stderr.write(line)


def _stop(process: subprocess.Popen[str], parent: int) -> None:
    if process.stdin:
        process.stdin.close()
    # A forked worker shares the server, and leaves it running.
    if os.getpid() == parent:
        process.terminate()
        process.wait()
