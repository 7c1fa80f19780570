"""What an agent program's errors mean, in the terms of a provider's faults."""

import os
import re
from collections.abc import Iterable

from ...models import ModelError
from ..clients import faults

_UNDATED_LIMIT = 900.0  # seconds between tries, if a usage limit names no end
_LEAST_WAIT = 5.0  # the maker's clock may be behind ours
_NO_CONNECTION = re.compile(r"(?i)unable to connect|connection (refused|failed)|error sending")


def one_line(text: str) -> str:
    """It goes into the goal's file, and a gateway's error may quote the key."""
    return faults.one_line(text, os.environ)


def usage_limit(text: str, resets_at: float | None, now: float) -> ModelError:
    seconds = _UNDATED_LIMIT if resets_at is None else max(_LEAST_WAIT, resets_at - now)
    return ModelError("rate_limit", one_line(text), retry_after=seconds, used_up=True)


def from_status(status: int | None, text: str, sign_in: str) -> ModelError:
    """`status` is that of the HTTP response which the program got, if it got one."""
    text = one_line(text)
    if status is None and _NO_CONNECTION.search(text):
        return ModelError("unreachable", text, cure="check the network, then resume")
    if status is None or status == 408 or status >= 500:
        return ModelError("outage", text)
    if status == 429:
        return ModelError("rate_limit", text)
    if status in (401, 403):
        return ModelError("refused", text, cure=f"sign in again with `{sign_in}`, then resume")
    return ModelError("refused", text, cure="check --model and --thinking, then resume")


def own_tools(title: str, verb: str, names: Iterable[str]) -> ModelError:
    return ModelError(
        "refused",
        f"{title} {verb} {one_line(', '.join(names))}, which could act outside the sandbox",
        cure="upgrade pigoal, or use another agent, then resume",
    )
