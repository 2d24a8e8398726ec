"""Stopping, resuming, being killed and running out of disk."""

import contextlib
import fcntl
import os
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import h5py
import pytest
import yaml
from conftest import ENVIRONMENT, ROOT, Galmap, build_command

PAINT = """
mock: {halos: {hydro: {count: 3000, output: hydro.h5}, dark: {count: 1400000, output: dark.h5}}}
train:
  {halos: {path: hydro.h5, format: galmap}, trees: 4, inputs: [dm_mass, vmax],
   targets: [stellar_mass, sfr, mag_g, mag_r], output: f.h5}
paint: {halos: {path: dark.h5, format: galmap}, forest: f.h5, output: out.h5}
"""
FIT = (ROOT / "run/demo-photometry.yml").read_text().replace("count: 20000", "count: 300000")
FIT = FIT.replace("shape: [80, 60]", "shape: [24, 18]")
JOBS = {"paint": PAINT, "fit": FIT.replace("output/demo/", "").replace("properties.h5", "out.h5")}


class Job:
    """A stage of several batches, its uninterrupted result, and runs that write to `out.h5`."""

    def __init__(self, galmap, stage):
        self.galmap, self.stage = galmap, stage
        self.params, self.output = galmap.directory / "job.yml", galmap.directory / "out.h5"
        self.params.write_text(JOBS[stage])
        self.flags = ["--threads", "1"]
        galmap("run", self.params)
        self.expected = galmap.read_all_datasets("out.h5")

    def run(self, *flags, **options):
        return self.galmap(self.stage, self.params, *self.flags, *flags, **options)

    def start(self, *flags, ranks=1, environment=ENVIRONMENT, **options):
        arguments = build_command(self.stage, self.params, *self.flags, *flags, ranks=ranks)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            arguments, cwd=self.galmap.directory, env=environment, **pipes, **options
        )

    def list_outputs(self):
        return sorted(path.name for path in self.galmap.directory.glob("out.h5*"))

    def has_expected_output(self):
        return self.galmap.read_all_datasets("out.h5") == self.expected


@pytest.fixture(scope="module", params=JOBS)
def prepared_job(request, tmp_path_factory):
    return Job(Galmap(tmp_path_factory.mktemp(request.param)), request.param)


@pytest.fixture
def job(prepared_job):
    for name in prepared_job.list_outputs():
        (prepared_job.galmap.directory / name).unlink()
    return prepared_job


def get_child_pids(process):
    try:
        tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
        return [int(pid) for task in tasks for pid in task.read_text().split()]
    except OSError:  # a thread has exited
        return []


@pytest.mark.unsanitized
def test_resuming_on_other_ranks_gives_the_same_bits(job):
    expired_wall_time = ("--set", "stop.wall_time=0")
    job.run(*expired_wall_time, status=3)
    assert job.list_outputs() == ["out.h5.checkpoint"]
    assert "wall time" in job.run(
        "--resume", *expired_wall_time, "--threads", "2", ranks=2, status=3
    )
    assert "resuming with" in job.run("--resume", ranks=3)
    assert job.list_outputs() == ["out.h5"]
    assert job.has_expected_output()


@pytest.mark.parametrize("request_name", ["SIGUSR1", "SIGTERM", "halt"])
def test_stop_request_writes_a_checkpoint(job, request_name, build_injector_environment):
    flags = ("--set", "stop.checkpoint_interval=0", "--set", "stop.file=out.h5.halt")
    stop_file = job.galmap.directory / "out.h5.halt"
    with job.start(*flags, environment=build_injector_environment(WRITE_DELAY=20_000)) as process:
        assert any("saved a checkpoint" in line for line in process.stdout)
        if request_name == "halt":
            stop_file.touch()
        else:
            process.send_signal(signal.Signals[request_name])
        log = process.stdout.read()
    stop_file.unlink(missing_ok=True)
    assert ("halt exists" if request_name == "halt" else "a signal arrived") in log
    assert (process.returncode, job.list_outputs()) == (3, ["out.h5.checkpoint"])


@contextlib.contextmanager
def start_with_blocked_open(job, path, *flags):
    """Yields a process that a lease blocks in its first open() of `path`, until the block ends."""
    with open(path) as leased:
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)  # which is ignored
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        process = job.start(*flags)
        while fcntl.fcntl(leased, fcntl.F_GETLEASE) == fcntl.F_WRLCK and process.poll() is None:
            time.sleep(0.001)
        yield process


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("prepared_job", "input_name"),
    [("paint", "f.h5"), ("paint", "dark.h5"), ("fit", "som.h5"), ("fit", "survey.h5")],
    indirect=["prepared_job"],
)
def test_signal_aborts_slow_loading(job, input_name):
    with start_with_blocked_open(job, job.galmap.directory / input_name) as process:
        process.send_signal(signal.SIGUSR1)
        time.sleep(2.1)
    log = process.communicate(timeout=60)[0]
    assert "loading the inputs, without progress, because a signal arrived" in log
    assert "reading:" not in log
    assert (process.returncode, job.list_outputs()) == (3, [])


@pytest.mark.parametrize("prepared_job", ["fit"], indirect=True)
def test_wall_time_shorter_than_loading_is_an_error_that_keeps_the_checkpoint(job):
    job.run("--set", "stop.wall_time=0", status=3)
    flags = ("--resume", "--set", "stop.wall_time=2.1")
    with start_with_blocked_open(job, job.galmap.directory / "som.h5", *flags) as process:
        time.sleep(2.1)
    assert "stop.wall_time: 2.1 s is too short" in process.communicate(timeout=60)[0]
    assert (process.returncode, job.list_outputs()) == (2, ["out.h5.checkpoint"])


@pytest.mark.parametrize("prepared_job", ["fit"], indirect=True)
def test_crash_between_the_commits_of_two_maps_loses_no_rows(job, build_injector_environment):
    flags = ("--set", "fit.campaign={som: som.h5, output: out.h5-2}", "--resume")
    job.run(*flags, "--set", "stop.wall_time=0", status=3)
    process = job.start(
        *flags, environment=build_injector_environment(CRASH_DESTINATION="out.h5-2")
    )
    process.communicate(timeout=60)
    assert (process.returncode, job.output.exists()) == (-signal.SIGKILL, True)
    assert "finished already" in job.run(*flags)
    assert job.list_outputs() == ["out.h5", "out.h5-2"]
    datasets = job.galmap.read_all_datasets("out.h5-2")
    columns = {name: values for name, values in job.expected.items() if "Galaxies/" in name}
    assert columns and columns.items() <= datasets.items()


@pytest.mark.unsanitized
def test_killed_job_resumes_from_a_periodic_checkpoint(job, build_injector_environment):
    environment = build_injector_environment(WRITE_DELAY=20_000)
    with job.start("--set", "stop.checkpoint_interval=0", environment=environment) as process:
        matches = (
            re.search(r"saved a checkpoint with ([1-9]\d*)", line) for line in process.stdout
        )
        saved_row_count = int(next(filter(None, matches))[1])
        process.kill()
    log = job.run("--resume", "--set", "stop.checkpoint_interval=0", "--threads", "2", ranks=2)
    assert int(re.search(r"resuming with (\d+)", log)[1]) >= saved_row_count
    assert job.list_outputs() == ["out.h5"]
    assert job.has_expected_output()


def test_run_skips_to_the_checkpoint(job):
    job.galmap("run", job.params, "--resume", "--set", "stop.wall_time=0", *job.flags, status=3)
    log = job.galmap("run", job.params, "--resume")
    assert ("mock: finished already" in log, "resuming with" in log) == (True, True)
    assert job.has_expected_output()


@pytest.mark.parametrize("prepared_job", ["fit"], indirect=True)
def test_inconsistent_campaign_checkpoints_are_rejected(job):
    flags = ["--set", "fit.campaign={som: som.h5, output: out.h5-2}", "--set", "stop.wall_time=0"]
    second = job.galmap.directory / "out.h5-2.checkpoint"
    job.run(*flags, status=3)
    with h5py.File(second, "r+") as file:
        file["Checkpoint/done"][0, 1] -= 1
    assert "another job has replaced it" in job.run(*flags, "--resume", status=2)


def test_resume_rejects_changed_parameters_or_inputs(job):
    job.run("--set", "stop.wall_time=0", status=3)
    resume = (job.stage, job.params, *job.flags, "--resume")
    assert "changed since" in job.galmap.get_error_message(*resume, "--set", "seed=2")
    assert "changed since" in job.galmap.get_error_message("run", *resume[1:], "--set", "seed=2")
    for path in job.galmap.directory.glob("*.h5"):
        path.touch()
    assert "changed since" in job.galmap.get_error_message(*resume)


@pytest.mark.parametrize("prepared_job", ["fit"], indirect=True)
def test_a_map_that_is_overwritten_during_a_fit_gives_no_wrong_number(job):
    copy = shutil.copy(job.galmap.directory / "som.h5", job.galmap.directory / "copy.h5")
    process = job.start("--set", "fit.som=copy.h5")
    while not job.list_outputs() and process.poll() is None:
        time.sleep(0.001)
    process.send_signal(signal.SIGSTOP)
    with h5py.File(copy, "r+") as file:
        file["Cells/template"][...] *= 2
    process.send_signal(signal.SIGCONT)
    log = process.communicate(timeout=60)[0]
    if process.returncode == 0:  # it had finished with the map
        assert job.has_expected_output()
    else:
        assert re.search("copy.h5: (was overwritten|changed while)", log)
        assert job.list_outputs() == []


@pytest.mark.parametrize("prepared_job", ["fit"], indirect=True)
def test_catalogue_that_is_overwritten_between_two_reads_is_an_error(job):
    """The catalogue is opened before the output is, and its last batch is read long after."""
    source = yaml.safe_load(job.params.read_text())["fit"]["photometry"]["path"]
    copy = shutil.copy(job.galmap.directory / source, job.galmap.directory / "catalogue.h5")
    process = job.start("--set", "fit.photometry.path=catalogue.h5", "--set", "fit.method=exact")
    while not job.list_outputs() and process.poll() is None:
        time.sleep(0.001)
    process.send_signal(signal.SIGSTOP)
    with h5py.File(copy, "r+", locking=False) as file:
        file["Galaxies/f_r"][...] *= 2
    process.send_signal(signal.SIGCONT)
    assert "catalogue.h5: changed while it was being read" in process.communicate(timeout=60)[0]
    assert (process.returncode, job.list_outputs()) == (2, [])


@pytest.mark.parametrize("prepared_job", ["fit"], indirect=True)
@pytest.mark.parametrize("kind", ["link", "virtual"])
def test_linked_file_that_is_overwritten_is_an_error(job, kind, build_injector_environment):
    directory = job.galmap.directory
    source_path = shutil.copy(directory / "survey.h5", directory / "source.h5")
    with h5py.File(source_path) as source, h5py.File(directory / "linked.h5", "w") as linked:
        for name, dataset in source["Galaxies"].items():
            if kind == "link":
                linked[name] = h5py.ExternalLink("source.h5", dataset.name)
            else:
                layout = h5py.VirtualLayout(dataset.shape, dataset.dtype)
                layout[:] = h5py.VirtualSource(dataset)
                linked.create_virtual_dataset(name, layout)
    flags = ("--set", "fit.photometry.path=linked.h5", "--set", "stop.checkpoint_interval=0")
    with job.start(*flags, environment=build_injector_environment(WRITE_DELAY=20_000)) as process:
        assert any(re.search("checkpoint with [1-9]", line) for line in process.stdout)
        with h5py.File(source_path, "r+", locking=False) as file:
            file["Galaxies/f_r"][...] *= 2
        assert "source.h5: changed while it was being read" in process.stdout.read()
    assert (process.returncode, job.output.exists()) == (2, False)


@pytest.mark.parametrize("prepared_job", ["fit"], indirect=True)
def test_catalogue_replaced_while_a_resumed_job_loads_its_map_is_an_error(job):
    directory = job.galmap.directory
    paths = [shutil.copy(directory / "survey.h5", directory / name) for name in ("old", "new")]
    flags = ("--set", "fit.photometry.path=old", "--resume")
    job.run(*flags, "--set", "stop.wall_time=0", status=3)
    with start_with_blocked_open(job, directory / "som.h5", *flags) as process:
        os.replace(*paths[::-1])
    assert "old: changed while it was being read" in process.communicate(timeout=60)[0]
    assert (process.returncode, job.list_outputs()) == (2, ["out.h5.checkpoint"])


@pytest.mark.parametrize("prepared_job", ["fit"], indirect=True)
def test_map_replaced_during_opening_is_rejected(job):
    original_path, replacement_path = (
        shutil.copy(job.galmap.directory / "som.h5", job.galmap.directory / n) for n in "ab"
    )
    with start_with_blocked_open(job, original_path, "--set", "fit.som=a") as process:
        os.replace(replacement_path, original_path)
    assert "a: was replaced while it was being read" in process.communicate(timeout=60)[0]
    assert (process.returncode, job.list_outputs()) == (2, [])


@pytest.mark.unsanitized
def test_killed_rank_leaves_previous_or_complete_output(job):
    started = time.monotonic()
    job.run(ranks=2)
    duration = min(time.monotonic() - started, 2)
    for step in range(6):
        job.output.write_text("previous")
        process = job.start(ranks=2)
        while len(ranks := get_child_pids(process)) < 2 and process.poll() is None:
            time.sleep(0.01)
        process.stdout.readline()
        time.sleep(duration * step / 8)
        for pid in ranks[step % 2 :][:1]:  # none if the job has already ended
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.communicate(timeout=60)
        assert job.output.read_bytes() == b"previous" or job.has_expected_output()


@pytest.mark.unsanitized
def test_concurrent_jobs_leave_one_complete_output(job):
    for process in [job.start(), job.start()]:
        process.communicate(timeout=60)
        assert process.returncode == 0
    assert job.list_outputs() == ["out.h5"]
    assert job.has_expected_output()


@pytest.mark.parametrize("size_limit", [1000, 1_000_000])
def test_file_size_limit_preserves_previous_output(job, size_limit):
    job.output.write_text("previous")
    process = job.start(
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    )
    log = process.communicate(timeout=60)[0]
    assert (process.returncode, log.count("galmap: error: out.h5: cannot write")) == (1, 1), log
    assert (job.list_outputs(), job.output.read_text()) == (["out.h5"], "previous")


def test_a_full_or_read_only_disk_ends_every_rank(job):
    disk = job.galmap.directory / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("cannot mount a small disk")
    try:
        (disk / "out.h5").write_text("previous")
        on_disk = ("--set", f"{job.stage}.output=disk/out.h5")
        assert job.run(*on_disk, ranks=3, status=1).count("No space left") == 1
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        assert job.run(*on_disk, status=2).count("Read-only file system") == 1
        assert (os.listdir(disk), (disk / "out.h5").read_text()) == (["out.h5"], "previous")
    finally:
        subprocess.run(["umount", disk], check=True)
