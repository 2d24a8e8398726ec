"""Runs a job in a child process.

Unlike a call of the library, a process can be interrupted in any stage, can be launched on several
ranks, returns its memory, and cannot end the interpreter when that memory is exhausted.
"""

import collections
import os
import re
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from . import _log
from ._native import get_program_path
from ._parameters import check_thread_count, encode_text, format_path, format_yaml
from .errors import GalmapError, GalmapWarning, InputError, create_exception

ERROR_PREFIX = "galmap: error: "
STDIN_PATH = "/dev/stdin"
STOP_TIMEOUT_SECONDS = 5
MAX_REPORTED_LINE_COUNT = 10


def run(
    parameters: str | os.PathLike[str] | Mapping[str, Any],
    *,
    stage: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    threads: int | None = None,
    resume: bool = False,
    dry_run: bool = False,
    launcher: Sequence[str | int | os.PathLike[str]] | None = None,
    quiet: bool = False,
) -> None:
    """Runs a job, as the command `galmap run` does, and prints its log.

    Args:
        parameters: The path of a YAML parameter file, or a dict of the same shape.
        stage: Runs only this section, such as "fit".
        overrides: Replaces parameters, as in {"fit.method": "best"}.
        threads: Threads for each rank; by default, all available cores.
        resume: Skips finished stages, and continues from a checkpoint.
        dry_run: Only checks the parameters and files, and estimates the cost.
        launcher: The command that starts several ranks, such as ["mpirun", "-np", "8"].
        quiet: Prints no log. Warnings are still issued, as GalmapWarning.

    Raises:
        InputError: A parameter or an input file is invalid.
        JobStoppedError: The job stopped at a checkpoint.
        GalmapError: Any other failure, such as a full disk.
    """
    if isinstance(launcher, str) or not isinstance(launcher, Sequence | None):
        raise InputError(f"launcher is {launcher!r}; give a list, such as ['mpirun', '-np', '8']")
    if not isinstance(overrides, Mapping | None):
        raise InputError(f"overrides is {overrides!r}; give a dict, such as {{'seed': 2}}")
    if not isinstance(stage, str | None):
        raise InputError(f"stage is {stage!r}; give the name of one stage, or None for all")
    command = [*map(str, launcher or ()), str(get_program_path())]
    flags = {"--serial": not launcher, "--resume": resume, "--dry-run": dry_run}
    command += [flag for flag, is_set in flags.items() if is_set]
    if thread_count := check_thread_count(threads):
        command.append(f"--threads={thread_count}")
    for key, value in (overrides or {}).items():
        command.append(f"--set={encode_text(str(key)).decode()}={format_yaml(value).decode()}")
    is_mapping = isinstance(parameters, Mapping)
    path = STDIN_PATH if isinstance(parameters, Mapping) else format_path(parameters)
    command += ["--", stage or "run", path]

    status, last_lines = run_command(command, format_yaml(parameters) if is_mapping else b"", quiet)
    if status != 0:
        raise create_job_exception(status, last_lines)


def run_command(command: list[str], stdin: bytes, is_quiet: bool) -> tuple[int, list[str]]:
    """Returns the exit status, and the error message or else the last lines of output."""
    last_lines: collections.deque[str] = collections.deque(maxlen=MAX_REPORTED_LINE_COUNT)
    error_lines, warning_messages = [], []
    with tempfile.TemporaryFile() as input_file:
        input_file.write(stdin)
        input_file.seek(0)
        try:
            # os.environ lacks the variables that MPI_Init sets, which would mislead a launcher.
            process = subprocess.Popen(
                command,
                stdin=input_file,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ,
                encoding="utf-8",
                errors="backslashreplace",
            )
        except OSError as error:
            raise GalmapError(f"cannot start {command[0]}: {error.strerror}") from None
    with process:
        try:
            for line in process.stdout or ():
                last_lines.append(line)
                if line.startswith(ERROR_PREFIX):
                    error_lines.append(line.removeprefix(ERROR_PREFIX))
                elif warning := _log.find_warning(line):
                    warning_messages.append(warning)
                if not is_quiet and not error_lines:
                    print(line, end="", flush=True)
            process.wait()
        finally:
            stop_process(process)
    for message in warning_messages:
        warnings.warn(message, GalmapWarning, stacklevel=3)
    return process.returncode, error_lines or list(last_lines)


def stop_process(process: subprocess.Popen[str]) -> None:
    """On SIGINT, galmap removes its temporary files and exits. Does nothing after an exit."""
    process.send_signal(signal.SIGINT)
    try:
        process.wait(STOP_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()


def create_job_exception(status: int, lines: list[str]) -> GalmapError:
    if status < 0:
        return GalmapError(f"galmap was ended by a signal: {signal.strsignal(-status)}")
    stop_lines = [line.partition("] ")[2] for line in lines if "] stopped " in line]
    # A dict has no line numbers, and the rest of the message names the key.
    message = re.sub(rf"{STDIN_PATH}(:\d+)?", "parameters", "".join(stop_lines or lines))
    return create_exception(status, message.strip() or f"the job failed with the status {status}")
