"""Offline permit verification, for the program that runs the call."""

import hashlib
from collections.abc import Mapping
from typing import Any

import jwt
import rfc8785

from ._json import plain
from ._types import InvalidPermit, Principal


def _canonical(value: Any) -> bytes:
    """RFC 8785, except that an integer keeps its digits, where the library would refuse a large one."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: key.encode("utf-16-be"))
        return b"{" + b",".join(rfc8785.dumps(key) + b":" + _canonical(value[key]) for key in keys) + b"}"
    if isinstance(value, list):
        return b"[" + b",".join(map(_canonical, value)) + b"]"
    return b"%d" % value if isinstance(value, int) and not isinstance(value, bool) else rfc8785.dumps(value)


def digest(principal: Principal, tool: str, args: Mapping[str, Any]) -> str:
    """The digest that a permit for this call carries."""
    call = {"args": plain(args), "principal": principal.id, "tenant": principal.tenant, "tool": tool}
    return hashlib.sha256(_canonical(call)).hexdigest()


def verify_permit(
    token: str, jwks: Mapping[str, Any], principal: Principal, tool: str, args: Mapping[str, Any]
) -> dict[str, Any]:
    """Gives the claims of an unexpired permit for exactly this call, or raises `InvalidPermit`."""
    try:
        key = jwt.PyJWKSet.from_dict(dict(jwks))[jwt.get_unverified_header(token)["kid"]]
        # A server whose clock is a moment ahead issues permits that are good all the same.
        claims = jwt.decode(
            token, key, algorithms=["EdDSA"], audience=tool, options={"require": ["exp"], "verify_iat": False}
        )
    except (jwt.PyJWTError, KeyError) as error:
        raise InvalidPermit(f"not a permit for this tool: {error}") from error
    if claims.get("verdict") != "allow" or claims.get("digest") != digest(principal, tool, args):
        raise InvalidPermit("not a permit for this call")
    return claims
