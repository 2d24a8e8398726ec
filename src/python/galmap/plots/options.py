"""The options of `galmap-plot` and `galmap.plot`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError

OverlayArgument = str | os.PathLike[str] | Mapping[str, Any]


@dataclass
class Overlay:
    """The file and the KEY=VALUE arguments of one --compare or --observed option."""

    path: Path
    keys: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, tokens: list[str]) -> "Overlay":
        return cls(Path(tokens[0]), dict(token.partition("=")[::2] for token in tokens[1:]))

    def check_keys(self, allowed_keys: list[str]) -> None:
        for key, value in self.keys.items():
            if key not in allowed_keys or not value:
                raise InputError(
                    f"invalid argument '{key}' after {self.path}; "
                    f"expected KEY=VALUE with one of the keys {', '.join(allowed_keys)}"
                )

    def format_label(self, default: str = "") -> str:
        """Returns the legend label. matplotlib would omit one with a leading underscore."""
        return escape_label(self.keys.get("label", default or self.path.stem)).lstrip("_")

    def parse_number(self, key: str, maximum: float) -> float | None:
        if key not in self.keys:
            return None
        try:
            if 0 < float(self.keys[key]) <= maximum:
                return float(self.keys[key])
        except ValueError:
            pass
        raise InputError(
            f"{self.path}: {key}={self.keys[key]} is not a number from 0 to {maximum:g}"
        )

    def require_h(self) -> float:
        if (h := self.parse_number("h", 2)) is None:
            raise InputError(f"{self.path}: specify the h that the table assumes, as in h=0.7")
        return h


@dataclass
class PlotOptions:
    output_directory: Path | None = None
    saves_pdf: bool = False
    galaxy_ids: list[str] = field(default_factory=list)
    compare: list[Overlay] = field(default_factory=list)
    observed: list[Overlay] = field(default_factory=list)
    volume: float | None = None


def escape_label(text: str) -> str:
    """Escapes dollar signs, which matplotlib would parse as mathtext."""
    return text.replace("$", r"\$")


def unescape_label(label: str) -> str:
    """Reverses escape_label, for a caption."""
    return label.replace(r"\$", "$")


def format_value(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def convert_overlays(
    name: str, argument: OverlayArgument | Iterable[OverlayArgument]
) -> list[Overlay]:
    """Converts the argument `name` of `galmap.plot`."""
    items: Any = [argument] if isinstance(argument, str | os.PathLike | Mapping) else argument
    overlays = []
    for item in items:
        keys = dict(item) if isinstance(item, Mapping) else {"path": item}
        path = keys.pop("path", None)
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"{name} has {item!r}; specify a path, or a mapping with a 'path'")
        overlays.append(Overlay(Path(path), {k: format_value(v) for k, v in keys.items()}))
    return overlays
