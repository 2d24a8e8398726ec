"""A self-contained HTML page with the figures and the file's provenance."""

import base64
from dataclasses import dataclass
from html import escape
from pathlib import Path

import h5py

from ..tables.hdf5_file import convert_attribute
from .source import Source

STYLE = """
body { font: 16px/1.5 Georgia, serif; color: #222; max-width: 58em; margin: 2em auto;
       padding: 0 1em; }
h1, h2, summary { font-family: Helvetica, Arial, sans-serif; font-weight: 600; }
h2 { font-size: 1.15em; margin-top: 2.2em; }
figure { margin: 0; }
img { display: block; max-width: 100%; margin: 0 auto; }
figcaption { color: #555; margin-top: 0.5em; }
th, td { text-align: left; vertical-align: top; padding: 0.1em 1.2em 0.1em 0; }
details { margin-top: 1em; }
pre { overflow-x: auto; }
.synthetic { background: #fff3d6; padding: 0.5em 1em; }
"""


@dataclass
class SavedFigure:
    """A figure that has been written to `path`."""

    title: str
    caption: str
    path: Path
    width_inches: float


def format_figure(saved_figure: SavedFigure) -> str:
    image = base64.b64encode(saved_figure.path.read_bytes()).decode()
    return (
        f"<h2>{escape(saved_figure.title)}</h2>\n<figure>"
        f'<img alt="{escape(saved_figure.title)}" width="{round(125 * saved_figure.width_inches)}" '
        f'src="data:image/png;base64,{image}">'
        f"<figcaption>{escape(saved_figure.caption)}</figcaption></figure>"
    )


def format_metadata(source: Source, group: str) -> str:
    """Formats a group's attributes and scalar datasets as HTML."""
    rows = "".join(
        f"<tr><th>{escape(key)}</th><td>{escape(str(value))}</td></tr>"
        for key, value in source.read_attributes(group).items()
    )
    texts = "".join(
        f"<pre>{escape(str(convert_attribute(item[()])))}</pre>"
        for item in source.file[group].values()
        if isinstance(item, h5py.Dataset) and item.shape == ()
    )
    return f"<details><summary>{group}</summary><table>{rows}</table>{texts}</details>"


def format_page(source: Source, saved_figures: list[SavedFigure]) -> str:
    title = escape(f"{Path(source.file.filename).name}: {source.kind}")
    warning = '<p class="synthetic">Made from synthetic data: for demonstration only.</p>'
    groups = [name for name in ("Header", "Cosmology", "Parameters", "Code") if name in source]
    page = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>{title}</title>\n<style>{STYLE}</style>\n<h1>{title}</h1>",
        warning if source.is_synthetic else "",
        *map(format_figure, saved_figures),
        "<h2>Provenance</h2>",
        *(format_metadata(source, group) for group in groups),
        "</html>\n",
    ]
    return "\n".join(page)
