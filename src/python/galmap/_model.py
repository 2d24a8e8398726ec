"""A handle of the library: a model file that stays loaded."""

import ctypes
import itertools
import os
import threading
from collections.abc import Mapping
from typing import Any

from ._columns import Arrays, InputTable, ResultTable
from ._library import Context, call_function, decode_text, load_library
from ._parameters import check_thread_count, format_path, format_yaml


class Handle:
    def __init__(self, kind: str, path: str | os.PathLike[str]) -> None:
        """`kind` is "forest" or "map", as in the names of the library's functions."""
        self._as_parameter_ = ctypes.c_void_p()
        self.close_model = None
        self.kind = kind
        self.path = os.path.abspath(format_path(path))
        self.lock = threading.Lock()  # a handle supports one call at a time
        self.close_model = self.get_function("close")
        open_model, encoded_path = self.get_function("open"), os.fsencode(self.path)
        call_function(
            lambda context: open_model(context, encoded_path, ctypes.byref(self._as_parameter_)),
            thread_count=0,
            stacklevel=3,
        )

    def __del__(self) -> None:
        if self.close_model:
            self.close_model(self)

    def get_function(self, name: str) -> Any:
        return getattr(load_library(), f"galmap_{self.kind}_{name}")

    def list_names(self, function_name: str) -> tuple[str, ...]:
        get_name = self.get_function(function_name)
        names = (get_name(self, index) for index in itertools.count())
        return tuple(map(decode_text, itertools.takewhile(lambda name: name is not None, names)))

    def process_table(
        self, function_name: str, table: InputTable, options: Mapping[str, Any], threads: int | None
    ) -> Arrays:
        """An option of None keeps its default."""
        function, result = self.get_function(function_name), ResultTable()
        options_yaml = format_yaml({k: value for k, value in options.items() if value is not None})

        def run_function(context: Context) -> int:
            with self.lock:
                return function(context, self, table.create_struct(), options_yaml, result.struct)

        call_function(run_function, check_thread_count(threads), stacklevel=3)
        return result.take_arrays()
