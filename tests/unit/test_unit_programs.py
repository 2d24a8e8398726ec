"""Runs the cmocka programs of tests/unit."""

import subprocess

import pytest
from conftest import ENVIRONMENT, PROGRAM, ROOT

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("tests/unit/test_*.c")))
def test_unit_program_passes(name, tmp_path):
    program = PROGRAM.parent / "tests" / name
    process = subprocess.run(program, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
