"""The Hatchling build hook. It runs make, and adds the results to the wheel or the sdist."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

EDITABLE_MESSAGE = """\
galmap does not support editable installs. To use a checkout in place, run `scripts/bootstrap demo`
or `make`, and add the checkout's src/python to PYTHONPATH."""


class MakeBuildHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            sys.exit(EDITABLE_MESSAGE)
        # It must outlive this call, and is deleted when the backend exits.
        self.temporary_directory = tempfile.TemporaryDirectory(prefix="galmap-")
        build_directory = Path(self.temporary_directory.name)
        if self.target_name == "sdist":
            self.add_revision(build_directory, build_data)
        else:
            self.add_native_files(build_directory, build_data)

    def add_revision(self, build_directory: Path, build_data: dict[str, Any]) -> None:
        """Records the git revision, which galmap writes into every output."""
        revision_path = str(build_directory / "revision")
        self.run_make(build_directory, revision_path)
        build_data["force_include"][revision_path] = "REVISION"

    def add_native_files(self, build_directory: Path, build_data: dict[str, Any]) -> None:
        """Adds the tree of `make install-native`, which pip unpacks at the environment's root."""
        prefix = build_directory / "prefix"
        variables = [f"PREFIX={prefix}", "DESTDIR="]
        if "ARROW" not in os.environ:
            arrow_directory = distribution("pyarrow").locate_file("pyarrow")
            variables += [f"ARROW={arrow_directory}", "ARROW_IS_TEMPORARY=1"]
        self.run_make(build_directory, "install-native", *variables)

        build_data["shared_scripts"] = {str(path): path.name for path in prefix.glob("bin/*")}
        build_data["shared_data"] = {
            str(prefix / name): name for name in ("include", "lib", "libexec", "share")
        }
        # The library is loaded with ctypes, so it depends on the platform but not on Python's ABI.
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_")
        build_data["pure_python"] = False

    def run_make(self, build_directory: Path, *arguments: str) -> None:
        if not shutil.which("make"):
            packages = Path(self.root, "packaging/debian-packages.txt").read_text().split()
            sys.exit(
                "galmap cannot be built without GNU make. On Debian or Ubuntu:\n"
                f"  sudo apt install {' '.join(packages)}"
            )
        environment = {"MAKEFLAGS": f"-j{len(os.sched_getaffinity(0))}", **os.environ}
        command = ["make", "--silent", f"BUILD={build_directory}", *arguments]
        if subprocess.run(command, cwd=self.root, env=environment, check=False).returncode:
            sys.exit("galmap: make failed; its messages are above")
