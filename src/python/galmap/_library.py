"""The declarations of galmap.h, and interruptible calls of its functions."""

import contextlib
import ctypes
import functools
import importlib
import logging
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, wait
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_void_p
from typing import Any

from . import _log
from ._native import get_library_path
from .errors import GalmapWarning, create_exception

logger = logging.getLogger("galmap")

# A signal that another thread receives does not interrupt the main thread's wait.
SIGNAL_POLL_INTERVAL_SECONDS = 0.1


class Column(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("unit", c_char_p),
        ("type", c_int),
        ("width", c_size_t),
        ("stride", c_size_t),
        ("data", c_void_p),
    )


class Table(ctypes.Structure):
    _fields_ = (("row_count", c_size_t), ("column_count", c_size_t), ("columns", POINTER(Column)))


OPEN_ARGUMENTS = (c_void_p, c_char_p, POINTER(c_void_p))
TABLE_ARGUMENTS = (c_void_p, c_void_p, POINTER(Table), c_char_p, POINTER(Table))
# The result type and the argument types.
SIGNATURES: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "galmap_context_new": (c_void_p, (c_int,)),
    "galmap_context_free": (None, (c_void_p,)),
    "galmap_context_get_error": (c_char_p, (c_void_p,)),
    "galmap_context_get_log": (c_char_p, (c_void_p,)),
    "galmap_context_request_stop": (None, (c_void_p,)),
    "galmap_table_free": (None, (POINTER(Table),)),
    "galmap_free_data": (None, (c_void_p,)),
    "galmap_forest_open": (c_int, OPEN_ARGUMENTS),
    "galmap_forest_close": (None, (c_void_p,)),
    "galmap_forest_get_input": (c_char_p, (c_void_p, c_size_t)),
    "galmap_forest_paint": (c_int, TABLE_ARGUMENTS),
    "galmap_map_open": (c_int, OPEN_ARGUMENTS),
    "galmap_map_close": (None, (c_void_p,)),
    "galmap_map_get_band": (c_char_p, (c_void_p, c_size_t)),
    "galmap_map_get_redshifts": (POINTER(c_double), (c_void_p, POINTER(c_size_t))),
    "galmap_map_fit": (c_int, TABLE_ARGUMENTS),
}


@functools.cache
def load_library() -> ctypes.CDLL:
    # PyPI's libparquet exports a private copy of OpenSSL. If this library were the first to load
    # the system's, as a dependency of HDF5, the two would mix, and `import hashlib` would crash.
    with contextlib.suppress(ImportError):  # Python may be built without OpenSSL
        importlib.import_module("ssl")
    library = ctypes.CDLL(str(get_library_path()))
    for name, (result_type, argument_types) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result_type, argument_types
    return library


def decode_text(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


class Context:
    def __init__(self, thread_count: int) -> None:
        self.library = load_library()
        self._as_parameter_ = c_void_p(self.library.galmap_context_new(thread_count))

    def __del__(self) -> None:
        self.library.galmap_context_free(self)


def call_function(function: Callable[[Context], int], thread_count: int, stacklevel: int) -> None:
    """Runs `function`, which returns a galmap_status, and raises its error and its warnings.

    It runs on a new thread, because Python handles Ctrl-C only on the main thread and only outside
    C code. The OpenMP team also ends with that thread, so a later fork is safe. After Ctrl-C, the
    thread keeps everything that `function` refers to alive until it has stopped.
    """
    context = Context(thread_count)
    future: Future[int] = Future()

    def run_function() -> None:
        try:
            future.set_result(function(context))
        except Exception as error:
            future.set_exception(error)

    try:
        threading.Thread(target=run_function, name="galmap").start()
        while not future.done():
            wait([future], SIGNAL_POLL_INTERVAL_SECONDS)
        status = future.result()
    except BaseException:
        context.library.galmap_context_request_stop(context)
        raise
    for line in decode_text(context.library.galmap_context_get_log(context)).splitlines():
        if warning := _log.find_warning(line):
            warnings.warn(warning, GalmapWarning, stacklevel=stacklevel + 1)
        else:
            logger.info("%s", line)
    if status:
        message = decode_text(context.library.galmap_context_get_error(context))
        raise create_exception(status, message)
