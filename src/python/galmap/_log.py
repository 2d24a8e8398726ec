"""The lines of galmap's log."""

import re

WARNING_PATTERN = re.compile(r"\[ *[\d.]+\] warning: (.*)")


def find_warning(line: str) -> str | None:
    match = WARNING_PATTERN.match(line)
    return match[1] if match else None
