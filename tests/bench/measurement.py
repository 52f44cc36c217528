"""Measures a build through /proc, since some peers compile in a server that is not the build's descendant."""

import contextlib
import hashlib
import os
import struct
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Measurement:
    seconds: float
    cpu_seconds: float
    # The peak of the total resident size of the build's processes.
    peak_bytes: int
    # The peak resident size of any one process.
    largest_process_bytes: int


def read_busy_seconds() -> float:
    """Returns the busy time of this process's usable CPUs. The machine must be otherwise idle."""
    cpu_names = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    return sum(
        int(row[column]) for row in rows if row[0] in cpu_names for column in (1, 2, 3, 6, 7)
    ) / os.sysconf("SC_CLK_TCK")


def read_resident_sizes(marker: bytes, is_marked: dict[str, bool]) -> list[int]:
    """Returns the resident size of each process whose environment contains `marker`.

    `is_marked` caches the result of that test by process id.
    """
    sizes = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if pid not in is_marked:
                is_marked[pid] = marker in Path(f"/proc/{pid}/environ").read_bytes()
            if is_marked[pid]:
                sizes.append(
                    int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
                )
    return sizes


def measure_commands(commands: list[list[str]], environment: dict[str, str], log: Path) -> Measurement:
    """Runs `commands` concurrently. The build's processes are those with the BENCH_MARK of `environment`."""
    measurement, finished, is_marked = (
        Measurement(0, -read_busy_seconds(), 0, 0),
        threading.Event(),
        dict[str, bool](),
    )

    def sample_memory() -> None:
        while not finished.wait(0.1):
            sizes = read_resident_sizes(f"BENCH_MARK={environment['BENCH_MARK']}\0".encode(), is_marked)
            measurement.peak_bytes, measurement.largest_process_bytes = max(
                measurement.peak_bytes, sum(sizes)
            ), max([measurement.largest_process_bytes, *sizes])

    sampler = threading.Thread(target=sample_memory, daemon=True)
    sampler.start()
    with open(log, "w") as output:
        start = time.perf_counter()
        builds = [subprocess.Popen(argv, env=environment, stdout=output, stderr=output) for argv in commands]
        statuses = [build.wait() for build in builds]
    measurement.seconds = time.perf_counter() - start
    measurement.cpu_seconds += read_busy_seconds()
    finished.set()
    sampler.join()
    if any(statuses):
        raise RuntimeError(f"{' '.join(commands[0])} failed:\n{log.read_text()[-3000:]}")
    return measurement


def list_outputs(build_directory: Path) -> list[Path]:
    """Returns the objects, programs and shared libraries under `build_directory`."""
    executables = [
        path
        for path in build_directory.rglob("*")
        if "CMakeFiles" not in path.parts and path.is_file() and os.access(path, os.X_OK)
    ]
    return [
        *build_directory.rglob("*.dir/**/*.o"),
        *(path for path in executables if path.read_bytes().startswith(b"\x7fELF")),
    ]


def hash_loadable_sections(path: Path) -> str:
    """Hashes the loadable sections, which include the GPU binary. Other sections hold nvcc's process id."""
    data, digest = path.read_bytes(), hashlib.sha256()
    (table_offset,), (entry_size, section_count) = struct.unpack_from("<Q", data, 0x28), struct.unpack_from(
        "<HH", data, 0x3A
    )
    for index in range(section_count):
        section_type, flags, _, offset, length = struct.unpack_from(
            "<IQQQQ", data, table_offset + index * entry_size + 4
        )
        is_loaded, is_nobits = flags & 2, section_type == 8
        digest.update(data[offset : offset + length] if is_loaded and not is_nobits else b"")
    return digest.hexdigest()
