"""Follows docs/tutorial.md in an empty folder: writes its files, runs its commands, and compares what they print.

`gatewright` and a Python that has the package must be on the path. With `--update`, the page gets the new output.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/tutorial.md"
# A block that is a file follows a line that ends in its name, in backticks, and a colon.
BLOCK = re.compile(r"(?:`(?P<file>[\w.]+)`:\n\n)?```(?P<language>\w+)\n(?P<body>.*?)^```", re.S | re.M)
COMMAND = re.compile(r"^\$ (?P<command>.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.M)


def follow(page, folder):
    """The page, with each command's real output."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GATEWRIGHT_")}
    environment.update(XDG_STATE_HOME=str(folder / "state"), GATEWRIGHT_VERIFIER="off", PYTHONUNBUFFERED="1")

    def run(step):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        ran = subprocess.run(step["command"], shell=True, cwd=folder, env=environment, text=True, **pipes)
        return f"$ {step['command']}\n{ran.stdout}"

    def visit(block):
        if block["language"] == "console":
            return block[0].replace(block["body"], COMMAND.sub(run, block["body"]))
        if block["file"]:
            (folder / block["file"]).write_text(block["body"])
        return block[0]

    return BLOCK.sub(visit, page)


def main():
    page = PAGE.read_text()
    assert len(COMMAND.findall(page)) > 5
    with tempfile.TemporaryDirectory() as folder:
        real = follow(page, Path(folder))
    if "--update" in sys.argv:
        PAGE.write_text(real)
    elif real != page:
        subprocess.run(["diff", "-u", PAGE, "-"], input=real, text=True)
        sys.exit("The tutorial's output is out of date. If the new output is right, run this with --update.")


main()
