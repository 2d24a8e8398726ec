"""The time to only read a job's input and write its output."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHUNK_BYTES = 4 << 20


def measure_io_seconds(input_path: Path, output_bytes: int) -> float:
    """Reads `input_path`, and writes and flushes a new file beside it, on all cores at once."""
    input_bytes, output_path = input_path.stat().st_size, input_path.with_name("io-limit.bin")
    thread_count = len(os.sched_getaffinity(0))

    start_time = time.perf_counter()
    with input_path.open("rb") as source, output_path.open("wb") as destination:

        def copy_chunks(thread_index: int) -> None:
            buffer = memoryview(bytearray(b"\x01") * CHUNK_BYTES)
            first_offset, step = thread_index * CHUNK_BYTES, thread_count * CHUNK_BYTES
            for offset in range(first_offset, max(input_bytes, output_bytes), step):
                os.preadv(source.fileno(), [buffer], offset)
                if offset < output_bytes:
                    os.pwrite(destination.fileno(), buffer[: output_bytes - offset], offset)

        destination.truncate(output_bytes)
        with ThreadPoolExecutor(thread_count) as pool:
            list(pool.map(copy_chunks, range(thread_count)))
        os.fsync(destination.fileno())
    seconds = time.perf_counter() - start_time
    output_path.unlink()
    return seconds
