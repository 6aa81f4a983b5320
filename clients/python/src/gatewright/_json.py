"""Turns Python values into the JSON that the gate reads."""

import dataclasses
import datetime
import decimal
import enum
import math
import pathlib
import uuid
from collections.abc import Callable, Mapping
from typing import Any


def _refuse(value: object) -> Any:
    if isinstance(value, float):
        raise ValueError(f"the gate cannot judge {value}, which is not JSON")
    raise TypeError(f"the gate cannot judge a value of type {type(value).__name__}")


def plain(value: Any, unknown: Callable[[object], Any] = _refuse) -> Any:
    """`value` as dicts, lists and scalars. `unknown` gets whatever has no JSON form."""
    if isinstance(value, enum.Enum):
        return plain(value.value, unknown)
    if isinstance(value, float):
        return value if math.isfinite(value) else unknown(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        fields = {str(plain(key, unknown)): plain(item, unknown) for key, item in value.items()}
        if len(fields) < len(value):
            raise TypeError("two keys of a mapping are the same as JSON")
        return fields
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item, unknown) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | pathlib.PurePath | uuid.UUID):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name), unknown) for field in dataclasses.fields(value)}
    if callable(getattr(value, "model_dump", None)):
        return plain(value.model_dump(mode="json", by_alias=True), unknown)
    return unknown(value)
