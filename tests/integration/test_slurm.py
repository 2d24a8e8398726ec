"""The job scripts, on a one-node Slurm that is started here on loopback."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from conftest import ENVIRONMENT, PROGRAM, ROOT

pytestmark = pytest.mark.unsanitized

SLURM_CONF = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={state}/munge.socket
StateSaveLocation={state}
SlurmdSpoolDir={state}/spool
SlurmctldPidFile={state}/slurmctld.pid
SlurmdPidFile={state}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmdParameters=config_overrides
KillOnBadExit=1
GresTypes=gpu
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 \
  Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 Gres=gpu:2
PartitionName=cpu Nodes=n1 Default=YES
PartitionName=gpu Nodes=n1
"""
SITE = """\
source {root}/slurm/site.sh
cpu_partition=cpu gpu_partition=gpu program={program}
cores_per_node=4 threads_per_rank=2 gpus_per_node=2 threads_per_gpu=1
"""
HALOS, PHOTOMETRY = ROOT / "run/demo-halos.yml", ROOT / "run/demo-photometry.yml"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Cluster:
    def __init__(self, galmap, state):
        self.galmap = galmap
        self.env = ENVIRONMENT | {
            "SLURM_CONF": str(state / "slurm.conf"),
            "GALMAP_SITE": str(state / "site.sh"),
            "PATH": os.environ["PATH"] + ":/usr/sbin",
        }

    def run_command(self, *arguments, **variables):
        env, directory = self.env | variables, self.galmap.directory
        return subprocess.run(
            arguments, cwd=directory, env=env, capture_output=True, text=True
        ).stdout

    def submit(self, script, *arguments, options=(), **variables):
        """Returns the log of a job that has left the queue."""
        script = ROOT / f"slurm/{script}.sbatch"
        options = [*options, "--parsable", "--nodes=1", "--output=%A.log", "--open-mode=append"]
        job = self.run_command(
            ROOT / "slurm/submit", *options, script, *arguments, **variables
        ).strip()
        assert job

        def is_finished():
            state = self.run_command("squeue", "--noheader", "--format=%T %r", f"--jobs={job}")
            if "PENDING BeginTime" in state:  # a requeued job would wait for two minutes
                time.sleep(1)  # slurmd rejects a job in the second that it last ended
                self.run_command("scontrol", "update", f"job={job}", "StartTime=now")
            return not state

        wait_until(is_finished)
        self.status = self.run_command("scontrol", "show", "job", job)
        return (self.galmap.directory / f"{job}.log").read_text()


@pytest.fixture(scope="module")
def cluster(module_galmap):
    if not shutil.which("sbatch") or os.geteuid() != 0:
        pytest.skip("needs Slurm, and root to start it")
    with tempfile.TemporaryDirectory() as directory:
        state, host = Path(directory), socket.gethostname().split(".")[0]
        ports, user = (find_free_port(), find_free_port()), getpass.getuser()
        (state / "slurm.conf").write_text(
            SLURM_CONF.format(host=host, ports=ports, user=user, state=state)
        )
        (state / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        (state / "site.sh").write_text(SITE.format(root=ROOT, program=PROGRAM))
        (state / "munge.key").write_bytes(os.urandom(128))
        (state / "munge.key").chmod(0o600)
        cluster, daemons = Cluster(module_galmap, state), []

        def start_daemon(*arguments):
            with open(state / f"{arguments[0]}.log", "w") as log:
                daemons.append(subprocess.Popen(arguments, env=cluster.env, stdout=log, stderr=log))

        try:
            files = [f"--{kind}-file={state}/munge.{kind}" for kind in ("key", "pid", "seed")]
            start_daemon(
                "munged", "--foreground", "--force", f"--socket={state}/munge.socket", *files
            )
            wait_until((state / "munge.socket").exists)
            start_daemon("slurmctld", "-D")
            start_daemon("slurmd", "-D", "-N", "n1")
            module_galmap("run", HALOS, "--set", "mock.halos.hydro.count=3000")
            module_galmap("run", PHOTOMETRY)
            wait_until(lambda: "idle" in cluster.run_command("sinfo", "--noheader", "--format=%T"))
            yield cluster
        finally:
            for daemon in reversed(daemons):
                daemon.kill()
                daemon.wait()


@pytest.mark.parametrize("stage", ["train", "paint"])
def test_halo_jobs_match_a_serial_run(cluster, stage):
    cluster.galmap(stage, HALOS, "--set", f"{stage}.output=serial.h5")
    log = cluster.submit(stage, HALOS, "--set", f"{stage}.output=job.h5")
    assert "2 ranks of 2 threads" in log
    assert "NumCPUs=8 " in cluster.status  # four whole cores, of two hyperthreads each
    assert cluster.galmap.read_all_datasets("job.h5") == cluster.galmap.read_all_datasets(
        "serial.h5"
    )


def test_a_job_out_of_time_is_requeued_and_resumes(cluster):
    survey = ["--set", "mock.photometry.count=200000", "--set", "mock.photometry.output=large.h5"]
    cluster.galmap("mock", PHOTOMETRY, *survey)
    large_overrides = [
        "--set",
        "fit.photometry.path=large.h5",
        "--set",
        "fit.compare.path=large.h5",
    ]
    cluster.galmap("fit", PHOTOMETRY, *large_overrides, "--set", "fit.output=uninterrupted.h5")
    large_overrides += ["--threads", "1"]  # for more than one round of batches
    log = cluster.submit(
        "fit",
        PHOTOMETRY,
        *large_overrides,
        "--set",
        "fit.output=resumed.h5",
        "--set",
        "stop.wall_time=0",
    )
    assert "stopped at a checkpoint" in log
    assert "resuming" in log
    assert "JobState=COMPLETED" in cluster.status
    assert cluster.galmap.read_all_datasets("resumed.h5") == cluster.galmap.read_all_datasets(
        "uninterrupted.h5"
    )


def test_an_array_requeues_only_the_task_that_ran_out_of_time(cluster):
    """The last task, whose job id is the array's. The first is stopped by a file."""
    for name, stop in ("a", "file: a.yml"), ("b", "wall_time: 0"):
        (cluster.galmap.directory / f"{name}.yml").write_text(
            f"stop: {{{stop}}}\n"
            f"som: {{library: output/demo/library.h5, output: {name}.h5}}\n"
            f"export: {{input: {name}.h5, output: {name}.csv}}"
        )
    small_overrides = ["--set", "som.shape=[8, 6]"]
    log = cluster.submit("campaign", "a.yml", "b.yml", *small_overrides, options=["--array=1-2"])
    assert log.count("2 ranks of 2 threads") == 3
    assert cluster.galmap.read_all_datasets("a.h5") == cluster.galmap.read_all_datasets("b.h5")
    assert [path.name for path in cluster.galmap.directory.glob("?.csv")] == ["b.csv"]


def test_job_without_progress_is_not_requeued(cluster):
    probe, site = cluster.galmap.directory / "probe", cluster.galmap.directory / "site.sh"
    message = "stopped while loading the inputs, without progress, because a signal arrived"
    probe.write_text(
        f'#!/bin/sh\n[ -z "$SLURM_RESTART_COUNT" ] || exit 0\necho {message}; exit 3\n'
    )
    probe.chmod(0o755)
    site.write_text(SITE.format(root=ROOT, program=probe))
    assert "not requeued" in cluster.submit("fit", "a.yml", GALMAP_SITE=str(site))
    assert "Restarts=0" in cluster.status


def test_each_rank_of_a_gpu_job_gets_its_own_gpu(cluster):
    probe, site = cluster.galmap.directory / "probe", cluster.galmap.directory / "site.sh"
    probe.write_text('#!/bin/sh\necho "$SLURM_PROCID has $CUDA_VISIBLE_DEVICES for $*"\n')
    probe.chmod(0o755)
    site.write_text(SITE.format(root=ROOT, program=probe))
    log = cluster.submit("fit", "a b.yml", options=["--gpu"], GALMAP_SITE=str(site))
    assert sorted(line for line in log.splitlines() if " has " in line) == [
        f"{rank} has {rank} for fit a b.yml --set device=gpu" for rank in (0, 1)
    ]
