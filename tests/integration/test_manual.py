"""Checks that the manual's links, and the references to it in other files, resolve."""

import re
from collections import Counter
from functools import cache
from urllib.parse import urlsplit

import pytest
from conftest import ROOT

pytestmark = pytest.mark.unsanitized

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("doc/*.md"))]
SOURCE_DIRECTORIES = ["include", "kernels", "packaging", "run", "scripts", "slurm", "src", "tests"]
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
PAGE_REFERENCE = re.compile(r"\bdoc/[\w-]+\.md(?:#[\w-]+)?")


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text())


@cache
def list_anchors(page):
    """Returns the anchors that GitHub generates. A repeated heading gets the suffix -1, -2, ..."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {*counts, *(f"{name}-{index}" for name in counts for index in range(1, counts[name]))}


def list_links(page):
    """Returns the targets of the page's relative links and images."""
    targets = re.findall(r"\]\(([^)]*)\)", re.sub(r"`[^`]*`", "", read_prose(page)))
    return [target for target in targets if not urlsplit(target).scheme]


def resolve_link(page, target):
    """Returns the path and the anchor, which may be empty."""
    name, _, anchor = target.partition("#")
    return (page.parent / name).resolve() if name else page, anchor


def is_valid_target(path, anchor):
    return path.exists() and (not anchor or anchor in list_anchors(path))


def test_links_resolve():
    links = [(page, target) for page in PAGES for target in list_links(page)]
    assert len(links) > len(PAGES)
    broken_links = [
        f"{page.name}: {target}"
        for page, target in links
        if not is_valid_target(*resolve_link(page, target))
    ]
    assert broken_links == []


def test_every_page_and_image_is_linked():
    def find_linked_paths(pages):
        return {resolve_link(page, target)[0] for page in pages for target in list_links(page)}

    assert set(PAGES[1:]) - find_linked_paths(PAGES[:1]) == set()
    assert set(ROOT.glob("doc/images/*")) - find_linked_paths(PAGES) == set()


def test_references_in_source_files_resolve():
    paths = [ROOT / "Makefile", ROOT / "pyproject.toml", ROOT / "doc/galmap.1", *PAGES]
    paths += [path for name in SOURCE_DIRECTORIES for path in (ROOT / name).rglob("*")]
    references = [
        (path, reference)
        for path in paths
        if path.is_file() and "__pycache__" not in path.parts
        for reference in PAGE_REFERENCE.findall(path.read_text(errors="replace"))
    ]
    assert references
    broken_references = [
        f"{path.relative_to(ROOT)}: {reference}"
        for path, reference in references
        if not is_valid_target(*resolve_link(ROOT / "README.md", reference))
    ]
    assert broken_references == []
