"""The CUDA kernels and their host code, run on the emulator in tests/cuda_emulator."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace

import h5py
import pytest
from conftest import ENVIRONMENT, PROGRAM, ROOT

sys.path.append(str(ROOT / "scripts"))
from gpu_check.agreement import (
    CASES,
    PRIOR,
    make_calibrated_fit,
    make_edge_case_survey,
    read_datasets,
)
from gpu_check.runner import CheckError, Runner, build_fit_section, build_paint_section

EMULATED_PROGRAM = PROGRAM.parent / "cuda-emulator" / "galmap"
SECTIONS = {
    "paint": build_paint_section("draw", "mean"),
    "som": {"library": "library.h5", "shape": [4, 3], "epochs": 2, "output": "out.h5"},
    "fit": build_fit_section(method="best"),
}
VERIFICATION_FAILURE = r"rank 0, GPU 0: verification .*failed.*: .+; set `device: cpu`"


@pytest.fixture(scope="module")
def map_runner(tmp_path_factory):
    """A runner whose directory has a library and a map."""
    environment = ENVIRONMENT | {"OMP_NUM_THREADS": "1"}
    runner = Runner([str(EMULATED_PROGRAM)], tmp_path_factory.mktemp("map"), 3e-4, environment)
    runner.make_map(shape=[24, 18], epochs=3)
    return runner


@pytest.fixture(scope="module")
def runner(map_runner, tmp_path_factory):
    """A runner whose directory has small inputs for all of SECTIONS."""
    runner = replace(map_runner, directory=tmp_path_factory.mktemp("jobs"))
    for name in "library.h5", "som.h5":
        shutil.copy(map_runner.directory / name, runner.directory)
    runner.make_halos(2000, 1001)
    runner.make_forest(trees=5)
    make_edge_case_survey(runner, 24)
    return runner


def configure_emulator(runner, **settings):
    """Returns a copy of the runner with these CUDA_EMULATOR_* variables."""
    variables = {f"CUDA_EMULATOR_{name.upper()}": str(value) for name, value in settings.items()}
    return replace(runner, environment=runner.environment | variables)


def configure_ranks(runner, *gpu_counts):
    """Returns a copy of the runner in which MPI rank i sees gpu_counts[i] GPUs."""
    commands = [
        f'-np 1 env CUDA_EMULATOR_GPU_COUNT={count} "$0" run params.yml' for count in gpu_counts
    ]
    script = "exec mpirun " + " : ".join(commands)
    return replace(runner, command=["sh", "-c", script, str(EMULATED_PROGRAM)])


def append_options(runner, options):
    return replace(runner, command=["sh", "-c", f'exec "$0" "$@" {options}', *runner.command])


def read_device_name(runner):
    with h5py.File(runner.directory / "out.h5") as file:
        return file["Code"].attrs["Device"].decode()


def get_failure_log(runner, device, **sections):
    """Runs a job that must fail without writing output, and returns its exit status and log."""
    (runner.directory / "out.h5").unlink(missing_ok=True)
    with pytest.raises(CheckError) as failure:
        runner.run(device, **sections)
    assert not list(runner.directory.glob("*out.h5*"))
    return str(failure.value)


def test_kernel_edge_cases():
    process = subprocess.run(
        EMULATED_PROGRAM.with_name("test_gpu"), env=ENVIRONMENT, capture_output=True, text=True
    )
    output = process.stdout + process.stderr
    assert process.returncode == 0 and "SKIPPED" not in process.stdout, output


def test_c_interface(tmp_path):
    command = [EMULATED_PROGRAM.with_name("test_api"), "gpu"]
    process = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("case", CASES)
def test_outputs_match_the_cpu(map_runner, case):
    CASES[case](map_runner)


@pytest.mark.unsanitized
@pytest.mark.parametrize("stage", SECTIONS)
def test_output_is_independent_of_ranks_threads_and_memory(runner, stage):
    sections = SECTIONS | {"fit": build_fit_section(redshift=PRIOR)}
    job, group = {stage: sections[stage]}, "Map" if stage == "som" else "Galaxies"
    runner.run("gpu", **job)
    assert read_device_name(runner) == "CUDA emulator"
    expected = runner.read_group("out.h5", group)

    memory_bytes = {"fit": 40_000_000, "paint": 50_000_000, "som": 1_000_000}[stage]
    mpi_runner = configure_emulator(configure_ranks(runner, 2, 2, 2), memory_bytes=memory_bytes)
    mpi_runner.environment["OMP_NUM_THREADS"] = "2"
    log = mpi_runner.run("gpu", **job)
    assert re.findall(r"rank (\d) on \S+ has GPU (\d)", log) == [("0", "0"), ("1", "1"), ("2", "0")]
    for name, column in runner.read_group("out.h5", group).items():
        assert column.tobytes() == expected[name].tobytes(), name


@pytest.fixture(scope="module")
def large_fit_section(runner):
    """A fit whose input is large enough for `device: auto` to select the GPU."""
    path = runner.directory / "large.h5"
    shutil.copy(runner.directory / "survey.h5", path)
    os.truncate(path, 2 << 30)
    section = build_fit_section(method="best")
    section["photometry"]["path"] = path.name
    return section


def test_auto_starts_cuda_only_for_a_large_job(runner, large_fit_section):
    tracing_runner = configure_emulator(runner, trace_calls=1)
    assert "calls: " not in tracing_runner.run("auto", fit=SECTIONS["fit"])
    assert read_device_name(runner) == "CPU"
    assert "calls: " not in tracing_runner.run("auto", fit=large_fit_section | {"method": "paper"})
    runner.run("auto", fit=large_fit_section)
    assert read_device_name(runner) == "CUDA emulator"


def test_all_ranks_use_the_cpu_if_one_has_no_gpu(runner, large_fit_section):
    mpi_runner = configure_ranks(runner, 1, 0)
    log = mpi_runner.run("auto", fit=large_fit_section)
    assert "every rank will use its CPU, since rank 1" in log
    assert read_device_name(runner) == "CPU"
    log = get_failure_log(mpi_runner, "gpu", fit=SECTIONS["fit"])
    assert re.search("status 2.*rank 1 on .* no GPU", log, re.S)


def test_auto_uses_the_cpu_if_cuda_fails_to_start(runner, large_fit_section):
    failing_runner = configure_emulator(runner, failing_call=3)
    assert "every rank will use its CPU" in failing_runner.run("auto", fit=large_fit_section)
    assert read_device_name(runner) == "CPU"
    resuming_runner = append_options(failing_runner, "--resume")
    assert "finished already" in resuming_runner.run("auto", fit=large_fit_section)
    assert "status 2" in get_failure_log(failing_runner, "gpu", fit=SECTIONS["fit"])


def test_auto_without_a_gpu_logs_no_warning(runner, large_fit_section):
    assert "GPU" not in configure_emulator(runner, gpu_count=0).run("auto", fit=large_fit_section)


def test_resume_reuses_only_output_from_the_same_device(runner):
    resuming_runner = append_options(runner, "--resume")
    runner.run("gpu", paint=SECTIONS["paint"])
    assert "finished already" in resuming_runner.run("gpu", paint=SECTIONS["paint"])
    assert "finished already" not in resuming_runner.run("cpu", paint=SECTIONS["paint"])


def test_checkpoint_includes_the_accumulators_on_the_device(runner):
    """The memory limit divides the rows among several batches."""
    section = build_fit_section(free_redshift="all")
    runner.run("gpu", fit=section)
    expected = read_datasets(runner.directory / "out.h5")
    (runner.directory / "out.h5").unlink()
    small_gpu_runner = configure_emulator(runner, memory_bytes=3_500_000)
    with pytest.raises(CheckError, match=r"(?s)status 3.*checkpoint with [1-9]\d? of 24"):
        small_gpu_runner.run("gpu", fit=section, stop={"wall_time": 0})
    assert "resuming with" in append_options(small_gpu_runner, "--resume").run("gpu", fit=section)
    actual = read_datasets(runner.directory / "out.h5")
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name].tobytes() == values.tobytes(), name


@pytest.mark.parametrize("stage", SECTIONS)
def test_failed_verification_stops_the_job(runner, stage):
    corrupting_runner = configure_emulator(runner, corrupt_bits=1)
    log = get_failure_log(corrupting_runner, "gpu", **{stage: SECTIONS[stage]})
    assert "status 1" in log and re.search(VERIFICATION_FAILURE, log)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("method", "free_redshift", "position", "column"),
    [
        ("best", "none", 0, "flags"),
        ("best", "none", 2, "chi2"),
        ("best", "all", 3, "redshift"),
        ("best", "all", 4, "log_stellar_mass"),
        ("posterior", "none", 1, "cell"),
        ("posterior", "none", 6, "log_stellar_mass_p16"),
        ("posterior", "none", -3, r"\w+_p84"),
        ("posterior", "all", 4, "redshift"),
        ("posterior", "all", 11, "log_formed_mass_p84"),
    ],
)
def test_one_wrong_value_fails_the_verification_of_a_fit(
    runner, method, free_redshift, position, column
):
    """Changes a float by 3 to 6%, in the computed column at `position`."""
    section = build_fit_section(method=method, free_redshift=free_redshift)
    row, column_stride, column_count = 21, 192, {"best": 13, "posterior": 29}[method]
    word = (column_count - position % column_count) * column_stride - row
    corrupting_runner = configure_emulator(runner, corrupt_bits=1 << 19, corrupt_word=word)
    log = get_failure_log(corrupting_runner, "gpu", fit=section)
    assert re.search(VERIFICATION_FAILURE, log) and re.search(f"row {row}, column {column}:", log)


@pytest.mark.unsanitized
def test_calibrated_redshifts_may_differ_only_in_isolated_rows(map_runner):
    """Changes the median redshift by 3 to 6%, in one row and then in all."""
    runner, section = make_calibrated_fit(map_runner)
    del section["redshift_pdfs"]
    end = (29 - 4) * 192
    one_row_runner = configure_emulator(runner, corrupt_bits=1 << 19, corrupt_word=end - 36)
    assert "agreed" in one_row_runner.run("gpu", fit=section)
    all_rows_runner = configure_emulator(one_row_runner, corrupt_word=end, corrupt_count=40)
    assert "column redshift:" in get_failure_log(all_rows_runner, "gpu", fit=section)


def test_only_isolated_rows_get_the_wider_tolerance(runner):
    """Changes the first rows' median redshifts by about 0.09 in cumulative probability."""
    section = build_fit_section(free_redshift="all")
    settings = {"corrupt_bits": 1 << 19, "corrupt_word": (29 - 4) * 192}
    two_row_runner = configure_emulator(runner, corrupt_count=2, **settings)
    assert "agreed" in two_row_runner.run("gpu", fit=section)
    three_row_runner = configure_emulator(runner, corrupt_count=3, **settings)
    assert "row 2, column redshift:" in get_failure_log(three_row_runner, "gpu", fit=section)


def test_a_fit_copies_each_batch_once_in_each_direction(runner):
    log = configure_emulator(runner, trace_copies=1).run("gpu", fit=SECTIONS["fit"])
    column_bytes = 192 * 4
    copies = re.findall(r"(upload|download): (\d+) bytes", log)
    assert copies == [("upload", str(25 * column_bytes)), ("download", str(13 * column_bytes))]


def test_method_paper_runs_on_the_cpu(runner):
    assert "fitting on the CPU" in runner.run("gpu", fit=build_fit_section(method="paper"))


def test_verification_passes_with_the_baseline_instruction_set(runner):
    assert "agreed" in runner.run("gpu", simd="baseline", fit=build_fit_section(error_floor=0))


def test_insufficient_device_memory_stops_the_job(runner):
    small_gpu_runner = configure_emulator(runner, memory_bytes=100_000)
    log = get_failure_log(small_gpu_runner, "gpu", fit=SECTIONS["fit"])
    assert re.search(r"allocating \S+ GB: out of memory; set `device: cpu`", log)


@pytest.mark.unsanitized
def test_every_cuda_call_is_checked(runner):
    log = configure_emulator(runner, trace_calls=1).run("gpu", paint=SECTIONS["paint"])
    call_count = log.count("calls: ")
    assert call_count > 40
    for call_index in range(1, call_count + 1):
        with pytest.raises(CheckError, match=r"(?s)status [12]:.*GPU.*unknown error"):
            configure_emulator(runner, failing_call=call_index).run("gpu", paint=SECTIONS["paint"])


@pytest.mark.unsanitized
def test_no_kernel_spills_registers():
    if not (PROGRAM.parent / "src/device/gpu.c.o").exists():
        pytest.skip("built without CUDA")
    sources = list(ROOT.glob("kernels/*/*.cu"))
    assert sources
    for source in sources:
        report = (PROGRAM.parent / f"{source.relative_to(ROOT)}.log").read_text()
        assert "sm_80" in report and "sm_90" in report and "warning" not in report
        assert set(re.findall(r"(\d+) bytes spill", report)) == {"0"}, report


@pytest.mark.unsanitized
def test_gpu_check_prints_the_speed_table():
    command = [sys.executable, ROOT / "scripts/gpu-check", EMULATED_PROGRAM, "--scale", "1e-5"]
    command += ["--skip", "agreement", "sanitizer", "peer"]
    process = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    assert process.stdout.count("| Resident, rows/s |") == 4
