"""Checks the architecture that doc/development.md describes, on the sources and on build/."""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
API_HEADER = ROOT / "include/galmap/galmap.h"

# Each module may include these, the modules that they may include, and core.
DEPENDENCIES = {
    "kernels": [],
    "core": [],
    "cosmology": ["kernels"],
    "parallel": [],
    "device": ["kernels", "parallel"],
    "io": ["kernels", "parallel"],
    "pipeline": ["device", "io"],
    "spatial": ["kernels", "parallel"],
    "halo": ["device", "io", "spatial"],
    "forest": ["device"],
    "clustering": ["device", "io", "spatial"],
    "paint": ["clustering", "forest", "halo"],
    "lightcone": ["cosmology", "halo"],
    "sed": ["cosmology", "device", "io"],
    "photometry": ["device", "io"],
    "som": ["sed"],
    "fit": ["photometry", "som"],
    "calibration": ["fit", "forest"],
    "mock": ["halo", "pipeline", "sed"],
    "stages": ["calibration", "lightcone", "mock", "paint"],
    "api": ["stages"],
    "main.c": ["stages"],
}
EXIT_SYMBOLS = {"exit", "_exit", "_Exit", "abort", "MPI_Abort", "MPI_Init_thread", "MPI_Finalize"}
FILES_THAT_MAY_EXIT = {"src/main.c", "src/core/error.c"}


def get_module(path: Path) -> str:
    if path == API_HEADER:
        return "api"
    parts = path.relative_to(ROOT).parts
    return {"kernels": parts[0], "src": parts[1], "include": parts[:3][-1]}[parts[0]]


def get_allowed_modules(module: str) -> set[str]:
    own = {module} if module == "kernels" else {module, "core"}
    return own.union(*map(get_allowed_modules, DEPENDENCIES[module]))


def find_includes(path: Path) -> Iterator[Path]:
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE):
        directories = [path.parent, ROOT / "include", ROOT / "kernels", ROOT / "src"]
        yield next((d / name).resolve() for d in directories if (d / name).exists())


def check_includes(sources: list[Path]) -> Iterator[str]:
    public_headers = set((ROOT / "include").rglob("*.h"))
    includes = {path: set(find_includes(path)) for path in sources}
    shared_headers = {API_HEADER}
    for path, headers in includes.items():
        module = get_module(path)
        for header in headers:
            if get_module(header) == module:
                if path in public_headers and header not in public_headers:
                    yield f"{path}: a public header includes the private header {header}"
                continue
            shared_headers.add(header)
            if get_module(header) not in get_allowed_modules(module):
                yield f"{path}: module {module} may not include {get_module(header)}"
            elif header not in public_headers:
                yield f"{path}: includes another module's private header {header}"
    while indirect := {h for path in shared_headers for h in includes[path]} - shared_headers:
        shared_headers |= indirect
    for header in sorted(public_headers - shared_headers):
        yield f"{header}: no other module includes it; move it beside its sources"


def check_thread_counts(sources: list[Path]) -> Iterator[str]:
    for path in sources:
        text = path.read_text().replace("\\\n", " ")
        if re.search(r"^#pragma omp parallel(?!.*num_threads)", text, re.MULTILINE):
            yield f"{path}: a parallel region has no num_threads clause"


def read_symbols(source: Path) -> tuple[set[str], set[str]]:
    """Returns the global symbols that the source's object file defines, and those that it uses."""
    stem = ROOT / "build" / source.relative_to(ROOT)
    objects = [p for suffix in (".o", ".baseline.o") if (p := Path(f"{stem}{suffix}")).exists()]
    lines = subprocess.check_output(["nm", "-gP", *objects], text=True) if objects else ""
    symbols = [line.split()[:2] for line in lines.splitlines()]
    return {n for n, kind in symbols if kind in "TDRB"}, {n for n, kind in symbols if kind == "U"}


def check_calls(sources: list[Path]) -> Iterator[str]:
    symbols = {str(p.relative_to(ROOT)): read_symbols(p) for p in sources if p.suffix == ".c"}
    definitions = {name: path for path, (defined, _) in symbols.items() for name in defined}
    calls = {}
    for path, (_, used) in symbols.items():
        calls[path] = {definitions[name] for name in used if name in definitions}
        if used & EXIT_SYMBOLS and path not in FILES_THAT_MAY_EXIT:
            yield f"{path}: calls {', '.join(used & EXIT_SYMBOLS)}; return an error instead"
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError as error:
        yield f"files call each other: {' <- '.join(error.args[1])}"


def check_public_headers() -> Iterator[str]:
    """Compiles all public headers in one translation unit."""
    flags = subprocess.check_output(["make", "-s", "lint-flags"], cwd=ROOT, text=True)
    unit = "".join(f'#include "{path}"\n' for path in sorted((ROOT / "include").rglob("*.h")))
    command = ["gcc", *flags.splitlines(), "-Werror", "-fsyntax-only", "-xc", "-"]
    if subprocess.run(command, input=unit, cwd=ROOT, text=True, check=False).returncode:
        yield "the public headers do not compile together"


def main() -> int:
    sources = sorted(
        path
        for directory in ("include", "kernels", "src")
        for path in (ROOT / directory).rglob("*")
        if path.suffix in {".c", ".h", ".cpp", ".cu", ".cuh"}
    )
    errors = [
        *check_includes(sources),
        *check_thread_counts(sources),
        *check_calls(sources),
        *check_public_headers(),
    ]
    for error in errors:
        print(error.replace(f"{ROOT}/", ""), file=sys.stderr)
    return bool(errors)


if __name__ == "__main__":
    sys.exit(main())
