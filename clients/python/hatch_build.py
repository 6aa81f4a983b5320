"""Puts the `gatewright` program in the wheel, if packaging/build_packages.py names one."""

import os
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if binary := os.environ.get("GATEWRIGHT_WHEEL_BINARY"):
            build_data["shared_scripts"][binary] = os.path.basename(binary)
            build_data["tag"] = f"py3-none-{os.environ['GATEWRIGHT_WHEEL_PLATFORM']}"
            build_data["pure_python"] = False
