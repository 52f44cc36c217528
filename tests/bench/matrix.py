#!/usr/bin/env python3
"""Times whole CMake builds with archmux and its peers, in interleaved rounds, and compares their objects."""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from chart import render_chart
from comparison import BIN, EXAMPLES
from matrix_options import DEFAULT_EDITS, UNCACHED_WORKLOADS, WORKLOADS, parse_options, select_peers
from measurement import Measurement, hash_loadable_sections, list_outputs, measure_commands
from peers import Peer, list_peers

CMAKE_MODULE = EXAMPLES.parents[1] / "deploy/cmake/archmux-config.cmake"
OUTCOME_PATTERN = re.compile(r"\b(?:outcome|reason|uncached|early-host)=(\S+)")
CORE_COUNT = len(os.sched_getaffinity(0))
# The memory cap fits this many copies of the build's largest process.
CAPPED_JOB_COUNT = max(CORE_COUNT // 2, 1)
CHECKOUTS = {"checkout": ["second"], "two": ["first", "second"], "saturated": ["saturated"]}
BUILD_DIRECTORY_NAME = "matrix-build"
PLAIN_SOURCE = "#include <map>\n#include <sstream>\n#include <vector>\nstd::string f{0}(std::map<std::string, std::vector<int>> m) {{ std::ostringstream s; for (auto& [k, v] : m) s << k << m[k + k].size() + {0}; return s.str(); }}\n"


def list_ignored_names(directory: str, names: list[str]) -> list[str]:
    """For `shutil.copytree`: returns those of `names` that are .git or a CMake build directory."""
    return [name for name in names if name == ".git" or Path(directory, name, "CMakeCache.txt").exists()]


class Matrix:
    """Runs the workloads for one generator and configuration.

    Every peer builds at the same paths, so that the objects can be compared.
    """

    def __init__(self, options: argparse.Namespace, root: Path, generator: str, config: str) -> None:
        self.options, self.root, self.generator, self.config = options, root, generator, config
        self.peers = [
            peer for peer in list_peers(options.language) if peer.name in [*options.peers, "archmux"]
        ]
        self.edit_count = self.largest_process_bytes = self.cap_mib = 0
        self.nondeterministic_outputs: dict[str, set[Path]] = {}
        for checkout in ("first", "second"):
            shutil.copytree(options.project, root / checkout, ignore=list_ignored_names)
        self.write_saturated_project(root / "saturated")

    def write_saturated_project(self, directory: Path) -> None:
        directory.mkdir()
        names = [f"plain{number}.cc" for number in range(12 * CORE_COUNT)]
        for number, name in enumerate(names):
            (directory / name).write_text(PLAIN_SOURCE.format(number))
        (directory / "k.cu").write_text(
            "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n__global__ void k(int* p) { *p = 1; }\n"
        )
        (directory / "CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.25)\nproject(saturated CXX {self.options.language})\n"
            f"set_source_files_properties(k.cu PROPERTIES LANGUAGE {self.options.language})\n"
            f"add_library(saturated OBJECT k.cu {' '.join(names)})\n"
        )

    def configure_project(self, peer: Peer, checkout: str, arches: list[str], flags: str) -> None:
        language = self.options.language
        settings = {"BUILD_TYPE": self.config, f"{language}_ARCHITECTURES": ";".join(arches)}
        settings |= {f"{name}_COMPILER_LAUNCHER": peer.launcher for name in (language, "C", "CXX")}
        settings |= {"CUDA_FLAGS": f"{flags} {self.options.cuda_flags}"} if language == "CUDA" else {}
        generator = "Ninja" if self.generator == "ninja" else "Unix Makefiles"
        argv = [
            "cmake",
            "-G",
            generator,
            "-S",
            str(self.root / checkout),
            "-B",
            str(self.root / checkout / BUILD_DIRECTORY_NAME),
        ]
        argv += [
            *shlex.split(self.options.cmake),
            *(f"-DCMAKE_{name}={value}" for name, value in settings.items()),
        ]
        if peer.name == "archmux":
            argv += [f"-DCMAKE_PROJECT_INCLUDE={CMAKE_MODULE}", f"-DARCHMUX_EXECUTABLE={peer.launcher}"]
        measure_commands([argv], peer.environment, self.root / "output")

    @contextlib.contextmanager
    def use_build_directory(self, peer: Peer, checkout: str) -> Iterator[Path]:
        """Moves the peer's build directory to the common path under `checkout`, and back afterwards."""
        build, saved_directory = self.root / checkout / BUILD_DIRECTORY_NAME, peer.directory / checkout
        if saved_directory.exists():
            saved_directory.rename(build)
        else:
            self.configure_project(peer, checkout, self.options.arches, peer.cuda_flags)
        yield build
        build.rename(saved_directory)

    def make_build_command(self, peer: Peer, build: Path, jobs: int) -> list[str]:
        targets = self.options.targets if build.parent.name != "saturated" else []
        if self.generator == "make":
            return ["make", "-C", str(build), f"-j{jobs or CORE_COUNT}", *targets]
        argv = ["ninja", "-C", str(build), *targets]
        if peer.name == "jobserver":
            return ["make", "-f/dev/null", f"-j{jobs or CORE_COUNT}", f"--eval=all:;+{shlex.join(argv)}"]
        return [*argv, f"-j{jobs}"] if jobs else argv

    def run_build(
        self, peer: Peer, checkouts: list[str], clean_first: bool = True, jobs: int = 0, **variables: str
    ) -> tuple[Measurement, dict[Path, str]]:
        with contextlib.ExitStack() as stack:
            builds = [stack.enter_context(self.use_build_directory(peer, checkout)) for checkout in checkouts]
            if clean_first:
                clean_commands = [[self.generator, "-C", str(build), "clean"] for build in builds]
                measure_commands(clean_commands, peer.environment, self.root / "output")
            measurement = measure_commands(
                [self.make_build_command(peer, build, jobs) for build in builds],
                peer.environment | variables,
                self.root / "output",
            )
            self.largest_process_bytes = max(self.largest_process_bytes, measurement.largest_process_bytes)
            objects = {path: hash_loadable_sections(path) for build in builds for path in list_outputs(build)}
        return measurement, objects

    def reconfigure_project(self, peer: Peer, arches: list[str], flags: str) -> None:
        with self.use_build_directory(peer, "first"):
            self.configure_project(peer, "first", arches, flags)

    def run_under_memory_cap(self, peer: Peer) -> tuple[Measurement, dict[Path, str]]:
        """Gives archmux a memory budget. The other tools can only lower their -j or -t."""
        if peer.name == "archmux":
            subprocess.run(
                [BIN / "archmuxctl", "set", "--memory", f"{self.cap_mib}M"],
                env=peer.environment,
                check=True,
                capture_output=True,
            )
        self.reconfigure_project(
            peer, self.options.arches, f"-t{CAPPED_JOB_COUNT}" if peer.name == "threads" else peer.cuda_flags
        )
        result = self.run_build(
            peer,
            ["first"],
            jobs={"archmux": 0, "threads": 1}.get(peer.name, CAPPED_JOB_COUNT),
            ARCHMUX_CACHE="off",
        )
        self.reconfigure_project(peer, self.options.arches, peer.cuda_flags)
        peer.stop_server()
        peer.start_server()
        return result

    def run_workload(self, workload: str, peer: Peer) -> tuple[Measurement, dict[Path, str]]:
        if workload in ("cold", "arch", "checkout"):
            peer.reset_cache("" if workload == "cold" else "base")
        if workload == "arch":
            self.reconfigure_project(peer, [*self.options.arches, self.options.extra_arch], peer.cuda_flags)
            result = self.run_build(peer, ["first"])
            self.reconfigure_project(peer, self.options.arches, peer.cuda_flags)
            return result
        if workload == "cap":
            return self.run_under_memory_cap(peer)
        checkouts = CHECKOUTS.get(workload, ["first"])
        return self.run_build(
            peer,
            checkouts,
            workload not in DEFAULT_EDITS,
            ARCHMUX_CACHE="off" if workload in UNCACHED_WORKLOADS else "on",
        )

    def apply_edit(self, workload: str) -> None:
        """Edits both checkouts, with a text that differs in each round, so that no cache has it."""
        name, old, new = getattr(self.options, workload)
        self.edit_count += 1
        text = (self.options.project / name).read_text()
        for checkout in ("first", "second"):
            (self.root / checkout / name).write_text(
                text.replace(old, new.replace("@", str(self.edit_count + 2)), 1)
            )

    def prepare_workload(self, workload: str, peers: list[Peer], previous: str) -> None:
        """Brings builds and caches up to date with the sources, unless the workload `previous` did so."""
        for peer in peers:
            is_current = previous in ("cold", "warm") or (previous in DEFAULT_EDITS and workload != "warm")
            if (
                workload not in ("cold", "two", "saturated")
                and not is_current
                and not (workload == "cap" and self.largest_process_bytes)
            ):
                self.run_build(peer, ["first"])
            peer.save_cache("base")
        self.cap_mib = CAPPED_JOB_COUNT * self.largest_process_bytes * 11 // 10 >> 20

    def compare_peers(
        self, workload: str, previous: str
    ) -> tuple[dict[str, list[Measurement]], Counter[str]]:
        """Returns each peer's measurements, and how many of its outputs differ from the reference."""
        peers = select_peers(workload, self.peers)
        # For a peer without a cache, the warm workload would only repeat the cold one.
        peers = (
            [peer for peer in peers if workload != "warm" or peer.launcher]
            if any(peer.is_third_party_cache for peer in peers)
            else peers
        )
        self.prepare_workload(workload, peers, previous)
        measurements: dict[str, list[Measurement]] = {peer.name: [] for peer in peers}
        differences: Counter[str] = Counter()
        round_count = self.options.repeats * (10 if workload == "warm" and peers[0].launcher else 1)
        for round_index in range(round_count):
            if workload in DEFAULT_EDITS:
                self.apply_edit(workload)
            objects = {}
            for peer in peers if round_index % 2 == 0 else reversed(peers):
                progress = (
                    f"{self.generator}, {self.config}: {workload}, "
                    f"round {round_index + 1} of {round_count}: {peer.name}"
                )
                print(
                    f"\r\x1b[K{progress}" if sys.stderr.isatty() else progress,
                    end="" if sys.stderr.isatty() else "\n",
                    file=sys.stderr,
                )
                measurement, objects[peer.name] = self.run_workload(workload, peer)
                measurements[peer.name].append(measurement)
            reference = objects.get(self.peers[0].name) or self.run_build(self.peers[0], ["first"], False)[1]
            mismatches = {
                name: {path for path in reference if digests.get(path) != reference[path]}
                for name, digests in objects.items()
            }
            if mismatches["archmux"]:
                nondeterministic = self.find_nondeterministic_outputs(workload)
                mismatches = {name: paths - nondeterministic for name, paths in mismatches.items()}
            differences |= Counter({name: len(paths) for name, paths in mismatches.items()})
        return measurements, differences

    def find_nondeterministic_outputs(self, workload: str) -> set[Path]:
        """Returns the outputs that differ between two reference builds, as with a random module id."""
        checkouts = CHECKOUTS.get(workload, ["first"])
        for checkout in set(checkouts) - set(self.nondeterministic_outputs):
            (_, first), (_, second) = (self.run_build(self.peers[0], [checkout]) for _ in range(2))
            self.nondeterministic_outputs[checkout] = {path for path in first if first[path] != second[path]}
        return {path for checkout in checkouts for path in self.nondeterministic_outputs[checkout]}


def summarize_workload(
    title: str, measurements: dict[str, list[Measurement]], differences: Counter[str]
) -> tuple[list[str], float]:
    """Returns a table row for each peer, and the speed of the last one, which is archmux."""

    def get_median(name: str, field: str) -> float:
        return float(statistics.median(getattr(measurement, field) for measurement in measurements[name]))

    best = min(
        (name for name in measurements if name != "archmux"), key=lambda name: get_median(name, "seconds")
    )
    rows, speed = [], 0.0
    for name, peer_measurements in measurements.items():
        ratios = [
            baseline.seconds / measurement.seconds
            for baseline, measurement in zip(measurements[best], peer_measurements)
        ]
        speed = statistics.median(ratios)
        peak = f"{get_median(name, 'peak_bytes') / 2**20:.0f}" if get_median(name, "peak_bytes") else ""
        rows.append(
            f"| {title} | {name} | {get_median(name, 'seconds'):.3g} | {get_median(name, 'cpu_seconds'):.3g} | {peak} "
            f"| {speed:.2f}x | {min(ratios):.2f}-{max(ratios):.2f} | {differences[name]} |"
        )
    return rows, speed


def main() -> None:
    options = parse_options(__doc__)
    speeds: dict[str, float] = {}
    outcomes: Counter[str] = Counter()
    mismatch_count = 0
    print(
        "| Workload | Run by | Seconds | CPU seconds | Peak MiB | Against the best peer | Range | Files that differ |"
    )
    print("|---" * 8 + "|")
    for generator, config in product(options.generators, options.configs):
        # The servers' sockets need a short path.
        with tempfile.TemporaryDirectory(dir="/tmp") as root, contextlib.ExitStack() as stack:
            matrix = Matrix(options, Path(root), generator, config)
            for peer in matrix.peers:
                peer.set_up_environment(Path(root, peer.name), Path(root))
                stack.callback(peer.stop_server)
            for previous, workload in zip(["", *options.workloads], options.workloads):
                measurements, differences = matrix.compare_peers(workload, previous)
                title = f"{WORKLOADS[workload]} ({generator}, {config}{f', {matrix.cap_mib} MiB' * (workload == 'cap')})"
                rows, speeds[title] = summarize_workload(title, measurements, differences)
                mismatch_count += differences["archmux"]
                print("\r\x1b[K" * sys.stdout.isatty() + "\n".join(rows), flush=True)
            log = Path(root, "archmux/log").read_text()
            outcomes.update(
                " ".join(OUTCOME_PATTERN.findall(line.split(" command=")[0])) for line in log.splitlines()
            )
    print(
        f"\nOn {CORE_COUNT} cores. archmux's commands: {', '.join(f'{count} {name}' for name, count in outcomes.items())}."
    )
    options.chart.write_text(render_chart(f"archmux against the best peer, on {CORE_COUNT} cores", speeds))
    if mismatch_count:
        raise SystemExit("archmux's objects differ from the reference")


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        raise SystemExit(error) from error
