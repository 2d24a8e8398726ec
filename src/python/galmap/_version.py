"""The version number. The Makefile and pyproject.toml read it from this file."""

__version__ = "1.0.0"
