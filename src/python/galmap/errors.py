"""The exceptions of this package."""


class GalmapError(Exception):
    """A failure of galmap. The base class itself means a system failure, such as a full disk."""


class InputError(GalmapError, ValueError):
    """An invalid parameter, file or array. The message gives the cause and the remedy."""


class JobStoppedError(GalmapError):
    """The job saved a checkpoint and stopped, as requested. `resume=True` continues it."""


class GalmapWarning(UserWarning):
    """A warning from galmap's log, such as an implausible flux unit."""


def create_exception(exit_status: int, message: str) -> GalmapError:
    return {2: InputError, 3: JobStoppedError}.get(exit_status, GalmapError)(message)
