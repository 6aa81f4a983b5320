#!/usr/bin/env python3
"""Builds the wheels and the npm packages that carry the `gatewright` program.

With no argument it compiles a release build for this machine. It needs npm and pip.
"""

import argparse
import json
import mmap
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent


class Platform(NamedTuple):
    """One of Rust's targets, as npm and pip name it."""

    os: str
    cpu: str
    wheel: str


PLATFORMS = {
    "x86_64-unknown-linux-gnu": Platform("linux", "x64", "manylinux_2_{glibc}_x86_64"),
    "aarch64-unknown-linux-gnu": Platform("linux", "arm64", "manylinux_2_{glibc}_aarch64"),
    "x86_64-apple-darwin": Platform("darwin", "x64", "macosx_11_0_x86_64"),
    "aarch64-apple-darwin": Platform("darwin", "arm64", "macosx_11_0_arm64"),
    "x86_64-pc-windows-msvc": Platform("win32", "x64", "win_amd64"),
}


def run(program: str, *args: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> str:
    command = [shutil.which(program) or program, *map(str, args)]
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def needed_glibc(binary: Path) -> int:
    """The newest minor version of glibc whose symbols the program uses, and at least manylinux's oldest."""
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return max([17, *map(int, re.findall(rb"GLIBC_2\.(\d+)", content))])


def build_wheel(binary: Path, platform: Platform, work: Path, out: Path) -> None:
    source = work / "python"
    shutil.copytree(ROOT / "clients/python", source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copy(ROOT / "LICENSE", source)
    tag = platform.wheel.format(glibc=needed_glibc(binary))
    env = {"GATEWRIGHT_WHEEL_BINARY": str(binary), "GATEWRIGHT_WHEEL_PLATFORM": tag}
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", out, source, env=env)


def pack(folder: Path, manifest: dict[str, object], out: Path) -> None:
    (folder / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
    shutil.copy(ROOT / "LICENSE", folder)
    run("npm", "pack", "--silent", "--pack-destination", out, cwd=folder)


def build(binaries: dict[str, Path], out: Path, work: Path) -> None:
    client = ROOT / "clients/typescript"
    manifest = json.loads((client / "package.json").read_text())
    version = manifest["version"]
    if tomllib.loads((ROOT / "clients/python/pyproject.toml").read_text())["project"]["version"] != version:
        sys.exit("the Python and TypeScript clients have different versions")
    manifest["optionalDependencies"] = {}
    for target, given in binaries.items():
        platform = PLATFORMS[target]
        name = f"gatewright-{platform.os}-{platform.cpu}"
        binary = work / target / name / ("gatewright.exe" if platform.os == "win32" else "gatewright")
        binary.parent.mkdir(parents=True)
        shutil.copyfile(given, binary)
        binary.chmod(0o755)
        build_wheel(binary, platform, work / target, out)
        about = {"name": name, "version": version, "description": f"The gatewright program for {target}"}
        fits = {"os": [platform.os], "cpu": [platform.cpu], "preferUnplugged": True}
        pack(binary.parent, {**about, "license": manifest["license"], **fits}, out)
        manifest["optionalDependencies"][name] = version

    run("npm", "install", "--no-audit", "--no-fund", "--silent", cwd=client)
    run("npm", "run", "build", "--", "--outDir", work / "npm/dist", cwd=client)
    del manifest["devDependencies"], manifest["scripts"]
    pack(work / "npm", manifest, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    about = "programs that are already built; TARGET is Rust's name for the platform, by default this machine's"
    parser.add_argument("binaries", nargs="*", metavar="[TARGET=]BINARY", help=about)
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="where the packages go")
    args = parser.parse_args()
    if not args.binaries:
        run("cargo", "build", "--release", "--locked", "--target-dir", ROOT / "target")
        args.binaries = [str(ROOT / "target/release" / ("gatewright.exe" if os.name == "nt" else "gatewright"))]
    binaries = {}
    for given in args.binaries:
        target, path = given.split("=", 1) if "=" in given else (run("rustc", "--print", "host-tuple").strip(), given)
        if target not in PLATFORMS:
            parser.error(f"there is no package for {target}, only for {', '.join(PLATFORMS)}")
        if not Path(path).is_file():
            parser.error(f"there is no file {path}")
        binaries[target] = Path(path)
    args.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        build(binaries, args.out.resolve(), Path(work))
    print(*sorted(args.out.iterdir()), sep="\n")


if __name__ == "__main__":
    main()
