"""Lengths of time as people write them."""

import re

from onmt_npmi.errors import UserError

_SECONDS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_PART = r"(\d{1,6}(?:\.\d+)?) ?([dhms])(?:(?<=m)in)? ?"


def parse_duration(text: str, name: str) -> float:
    """In seconds. A bare number is refused, since it could mean minutes as well."""
    whole = text.strip().lower()
    parts = re.findall(_PART, whole) if re.fullmatch(f"(?:{_PART})+", whole) else []
    if not (seconds := sum(float(count) * _SECONDS[unit] for count, unit in parts)):
        raise UserError(f"{name} takes a time with its unit, such as 90s, 30m, 1h30m or 2d, not '{text}'")
    return seconds


def describe_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
