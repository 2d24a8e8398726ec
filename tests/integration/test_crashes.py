"""Flushing, stale files, corrupt checkpoints, and recovery from a crash at any system call."""

import fcntl
import itertools
import os
import re
import shutil
import signal
import subprocess

import h5py
import pytest
from conftest import Galmap, build_command

PARAMS = """
mock:
  halos: {hydro: {count: 500, output: hydro.h5}, dark: {count: 6000, output: dark.h5}}
train:
  {halos: {path: hydro.h5, format: galmap}, trees: 2, inputs: [dm_mass, vmax],
   targets: [stellar_mass], output: forest.h5}
paint: {halos: {path: dark.h5, format: galmap}, forest: forest.h5, output: out.h5}
"""
STOP = ("--set", "stop.wall_time=0")


class Job:
    """Paints out.h5 in four batches, of which a job that is told to stop completes one."""

    def __init__(self, directory, build_environment):
        self.build_environment = build_environment
        self.directory, self.galmap = directory, Galmap(directory)
        self.params, self.output = directory / "job.yml", directory / "out.h5"
        self.checkpoint, self.call_log = directory / "out.h5.checkpoint", directory / "calls.log"
        self.params.write_text(PARAMS)
        self.galmap("run", self.params)
        self.expected = self.galmap.read_all_datasets("out.h5")

    def run(self, *flags, **options):
        return self.galmap("paint", self.params, "--threads", 4, *flags, **options)

    def run_injected(self, *flags, **variables):
        """Returns the exit status. The keyword arguments are the crash injector's variables."""
        return subprocess.run(
            build_command("paint", self.params, "--threads", 4, *flags),
            cwd=self.directory,
            env=self.build_environment(**variables),
            capture_output=True,
            timeout=60,
            check=False,
        ).returncode

    def record_calls(self, *flags):
        """Returns each call's name and paths, without the random part of temporary names."""
        self.call_log.unlink(missing_ok=True)
        assert self.run_injected(*flags, CALL_LOG=self.call_log) in (0, 3)
        text = re.sub(r"\.[0-9a-f]{8}\.partial", ".partial", self.call_log.read_text())
        return [tuple(line.split()) for line in text.splitlines()]

    def list_outputs(self):
        return sorted(path.name for path in self.directory.glob("out.h5*"))

    def remove_outputs(self):
        for name in self.list_outputs():
            (self.directory / name).unlink()

    def check_output(self):
        assert self.list_outputs() == ["out.h5"]
        assert self.galmap.read_all_datasets("out.h5") == self.expected


@pytest.fixture(scope="module")
def prepared_job(tmp_path_factory, build_injector_environment):
    return Job(tmp_path_factory.mktemp("crashes"), build_injector_environment)


@pytest.fixture
def job(prepared_job):
    prepared_job.remove_outputs()
    return prepared_job


def find_last(calls, call):
    return len(calls) - 1 - calls[::-1].index(call)


@pytest.mark.parametrize(
    ("is_checkpointed", "flags", "source", "destination"),
    [
        (False, (), "out.h5.partial", "out.h5"),
        (False, STOP, "out.h5.partial", "out.h5.checkpoint"),
        (True, ("--resume",), "out.h5.checkpoint", "out.h5"),
        (True, (), "out.h5.partial", "out.h5"),
    ],
)
def test_file_and_directory_are_flushed_around_a_rename(
    job, is_checkpointed, flags, source, destination
):
    if is_checkpointed:
        job.run(*STOP, status=3)
    calls = job.record_calls(*flags)
    rename_index = calls.index(("rename", source, destination))
    flush_index = find_last(calls, ("fsync", source))
    assert find_last(calls, ("pwrite", source)) < flush_index < rename_index
    assert calls[rename_index + 1] == ("fsync", job.directory.name)
    assert ("unlink", "out.h5.checkpoint") not in calls[:rename_index]
    assert job.list_outputs() == [destination]


def test_resume_does_not_trust_an_incomplete_output(job):
    job.run(*STOP, status=3)
    job.checkpoint.rename(job.output)
    assert "finished already" not in job.run("--resume")
    job.check_output()
    assert "finished already" in job.run("--resume")


def test_resume_writes_in_place(job):
    job.run(*STOP, status=3)
    with job.checkpoint.open() as checkpoint:
        job.run("--resume", ranks=2)
        assert os.path.samestat(os.fstat(checkpoint.fileno()), job.output.stat())
    job.check_output()
    with h5py.File(job.output) as file:
        assert "stop.wall_time" not in file["Parameters"].attrs


@pytest.mark.unsanitized
@pytest.mark.parametrize("flags", [STOP, ()], ids=["checkpoint", "commit"])
def test_checkpoint_survives_a_crash_at_any_call(job, flags):
    job.run(*STOP, status=3)
    original = shutil.copy(job.checkpoint, job.directory / "original.h5")
    calls = job.record_calls("--resume", *flags)
    # A run of equal calls is sampled at its middle.
    runs = (list(run) for _, run in itertools.groupby(range(len(calls)), calls.__getitem__))
    for index in (run[len(run) // 2] for run in runs):
        job.remove_outputs()
        shutil.copy(original, job.checkpoint)
        assert job.run_injected("--resume", *flags, CRASH_INDEX=index) == -signal.SIGKILL
        log = job.run("--resume")
        assert "resuming with" in log or "finished already" in log, calls[index]
        job.check_output()


def test_restart_removes_the_partial_journal_of_a_crash(job):
    job.run(*STOP, status=3)
    status = job.run_injected("--resume", CRASH_DESTINATION="out.h5.checkpoint.journal")
    assert status == -signal.SIGKILL
    job.run()
    job.check_output()


def test_only_stale_temporary_files_are_removed(job):
    assert job.run_injected(CRASH_INDEX=5) == -signal.SIGKILL
    (stale_file,) = job.directory.glob("out.h5.*.partial")
    unrelated_file = job.directory / "out.h5.original.partial"
    unrelated_file.touch()
    with (job.directory / "out.h5.partial.lock").open() as lock:
        fcntl.lockf(lock, fcntl.LOCK_SH, 1)  # as a running job does
        job.run()
        assert stale_file.exists()
    job.run()
    unrelated_file.unlink()
    job.check_output()


def test_checkpoint_of_a_running_job_is_not_resumed(job):
    job.run(*STOP, status=3)
    with (job.directory / "out.h5.partial.lock").open("w+") as lock:
        fcntl.lockf(lock, fcntl.LOCK_SH, 1)
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, 1)
        assert "another running job" in job.run("--resume", status=2)
        job.run()
        assert job.checkpoint.exists()


@pytest.mark.parametrize(
    ("name", "value"),
    [("Runs", -1), ("Runs", 2), ("Runs", 2**60), ("done", 1000), ("tallies", 7), ("id", None)],
)
def test_corrupt_checkpoint_is_rejected(job, name, value):
    job.run(*STOP, status=3)
    with h5py.File(job.checkpoint, "r+") as file:
        if name == "Runs":
            file["Checkpoint"].attrs[name] = value
        elif name == "id":
            del file["Galaxies/id"]
        else:
            file["Checkpoint"][name][0] = value
    message = job.galmap.get_error_message("paint", job.params, "--resume")
    assert re.search("out.h5.checkpoint: .* restart without --resume", message)
    assert job.list_outputs() == ["out.h5.checkpoint"]


def test_one_thread_suffices(job):
    assert job.run_injected(OMP_THREAD_LIMIT=1) == 0
    job.check_output()
