"""Locates the program and the shared library that were built with this package."""

from pathlib import Path

from .errors import GalmapError

PACKAGE_DIRECTORY = Path(__file__).resolve().parent


def get_program_path() -> Path:
    return _find_built_file("bin", "galmap")


def get_library_path() -> Path:
    return _find_built_file("libexec/galmap", "libgalmap.so")


def _find_built_file(prefix_subdirectory: str, name: str) -> Path:
    """Returns build/`name` in a checkout, or else PREFIX/`prefix_subdirectory`/`name`.

    `make install` and pip both put this package below PREFIX, at a depth that varies.
    """
    checkout = PACKAGE_DIRECTORY.parent.parent.parent
    if (checkout / "src/main.c").is_file():
        path = checkout / "build" / name
        if not path.is_file():
            raise GalmapError(f"{path} does not exist; run `make` in {checkout}")
        return path
    for prefix in PACKAGE_DIRECTORY.parents:
        if (prefix / "libexec/galmap").is_dir():
            return prefix / prefix_subdirectory / name
    raise GalmapError(
        f"no parent directory of {PACKAGE_DIRECTORY} contains {prefix_subdirectory}/{name}; "
        "reinstall galmap with pip or `make install`"
    )
