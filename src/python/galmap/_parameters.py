"""Converts Python values to galmap's parameters."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .errors import InputError

MAX_C_INT = 2**31 - 1
# JSON leaves these characters unescaped, but YAML rejects them or reads them as line breaks.
YAML_SPECIAL_CHARACTERS = re.compile("[\x7f-\x9f\u2028\u2029\ufffe\uffff]")
JSON_NULL_CHARACTER = re.compile(r"(?<!\\)(\\\\)*\\u0000")


def convert_value(value: Any) -> Any:
    """Converts what json cannot, such as a path, an array or a NumPy scalar."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "unit") and value.unit is not None:
        raise TypeError(f"{value!r} has a unit; give a plain number in the parameter's unit")
    if isinstance(value, np.floating):  # np.longdouble.tolist returns an np.longdouble
        return float(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes | set | frozenset):
        return list(value)
    raise TypeError(f"{value!r} is not a number, string, path, list or dict")


def encode_text(text: str) -> bytes:
    """Returns a C string."""
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError(f"{text!r} has a null character or is not valid Unicode; correct it")
    return text.encode()


def format_yaml(value: Any) -> bytes:
    """JSON is a subset of YAML, and quotes every string."""
    try:
        text = json.dumps(value, default=convert_value, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"invalid parameter: {error}") from None
    if JSON_NULL_CHARACTER.search(text):
        raise InputError("invalid parameter: a string has a null character; remove it")
    return encode_text(YAML_SPECIAL_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", text))


def format_path(path: str | os.PathLike[str]) -> str:
    """Expands a leading ~, as a shell does for the command's arguments."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"{path!r} is not a path")
    return os.path.expanduser(os.fsdecode(path))


def check_thread_count(threads: int | None) -> int:
    """Returns 0 for the default."""
    if threads is None:
        return 0
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= MAX_C_INT:
        raise InputError(f"threads is {threads!r}; give a positive integer, or None for all cores")
    return int(threads)
