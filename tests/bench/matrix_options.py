"""The command line of matrix.py, validated before anything is built."""

import argparse
import os
from pathlib import Path

from comparison import EXAMPLES
from peers import Peer, list_peers

WORKLOADS = {
    "cold": "Cold",
    "warm": "Clean rebuild, warm cache",
    "kernel": "Kernel edit",
    "host": "Host edit",
    "header": "Header edit",
    "arch": "One more architecture",
    "checkout": "Second checkout",
    "two": "Two builds at once, no cache",
    "cap": "Memory cap, no cache",
    "saturated": "Mostly plain C++, no cache",
}
UNCACHED_WORKLOADS = ("two", "cap", "saturated")
DEFAULT_EDITS = {
    "kernel": ["filter.cu", "float sum = 0;", "float sum =\n@;"],
    "host": ["filter.cu", "1, 2, 4 or 8", "1, 2, 4 or 8 (@)"],
    "header": [
        "gpu.h",
        "constexpr int kBlock = 256;",
        "constexpr int kBlock = 256;\nconstexpr int kUnused = @;",
    ],
}
DEFAULT_ARCHES = {
    "CUDA": (["75-real", "80-real", "89-real", "90"], "86-real"),
    "HIP": (["gfx906", "gfx908", "gfx90a", "gfx1030"], "gfx900"),
}


def make_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add(
        "--project",
        type=Path,
        default=EXAMPLES,
        help="the CMake project, which is copied first (default: docs/examples)",
    )
    add("--language", choices=DEFAULT_ARCHES, default="CUDA", help="default: CUDA")
    add("--cmake", default="", help="extra arguments for cmake, as one quoted string")
    add("--cuda-flags", default="", help="the project's own CMAKE_CUDA_FLAGS")
    add("--targets", nargs="+", default=[], help="default: all")
    add("--arches", nargs="+", help="as CMake names them (default: four)")
    add("--extra-arch", help="the architecture that the workload `arch` adds")
    for workload in DEFAULT_EDITS:
        help_text = (
            f"the edit of the workload `{workload}`, in a file of the project; @ in NEW becomes a number"
        )
        add(f"--{workload}", nargs=3, metavar=("FILE", "OLD", "NEW"), help=help_text)
    workload_list = "; ".join(f"{name}: {title}" for name, title in WORKLOADS.items())
    add(
        "--works",
        dest="workloads",
        nargs="+",
        choices=WORKLOADS,
        metavar="WORKLOAD",
        help=f"{workload_list} (default: all that can run)",
    )
    peer_names = [peer.name for peer in list_peers("CUDA")[:-1]]
    help_text = "threads is nvcc -t0, and jobserver adds --jobserver (default: all)"
    add("--peers", nargs="+", choices=peer_names, default=peer_names, help=help_text)
    add("--generators", nargs="+", choices=["ninja", "make"], default=["ninja", "make"], help="default: both")
    add("--configs", nargs="+", default=["Release", "RelWithDebInfo"], help="default: Release RelWithDebInfo")
    add("--repeats", type=int, default=3, help="rounds of each workload (default: 3)")
    add("--chart", type=Path, default=Path("matrix.svg"), help="default: matrix.svg")
    return parser


def select_peers(workload: str, peers: list[Peer]) -> list[Peer]:
    return [peer for peer in peers if not (peer.is_third_party_cache and workload in UNCACHED_WORKLOADS)]


def get_skip_reason(workload: str, options: argparse.Namespace) -> str:
    """Returns why `workload` cannot run with `options`, or an empty string if it can."""
    peers = [peer for peer in list_peers(options.language) if peer.name in options.peers]
    if not select_peers(workload, peers):
        return f"none of these peers can run the workload `{workload}`"
    return (
        f"the workload `{workload}` needs --{workload}"
        if workload in DEFAULT_EDITS and not getattr(options, workload)
        else ""
    )


def validate_edit(project: Path, name: str, old: str, new: str) -> list[str]:
    """Returns the edit with a path relative to `project`, so that only the project's copies are written."""
    path = (project / name).resolve()
    if not path.is_relative_to(project) or not path.is_file():
        raise ValueError(f"{name} is not a file in {project}")
    if old not in path.read_text():
        raise ValueError(f"{name} does not contain '{old}'")
    if "@" not in new:
        raise ValueError(f"the edit of {name} needs an @, so that each round's text is new")
    return [str(path.relative_to(project)), old, new]


def complete_options(options: argparse.Namespace) -> None:
    """Fills in the defaults that depend on other options. Raises ValueError if an option is invalid."""
    options.project = options.project.resolve()
    if not (options.project / "CMakeLists.txt").is_file():
        raise ValueError(f"{options.project} has no CMakeLists.txt")
    if options.repeats < 1:
        raise ValueError("--repeats must be at least 1")
    if not os.access(options.chart.parent, os.W_OK):
        raise ValueError(f"cannot write {options.chart}")
    arches, extra_arch = DEFAULT_ARCHES[options.language]
    options.arches, options.extra_arch = options.arches or arches, options.extra_arch or extra_arch
    is_example_project = options.project == EXAMPLES
    options.cmake += f" -DGPU_LANGUAGE={options.language}" * is_example_project
    for workload, default_edit in DEFAULT_EDITS.items():
        edit = getattr(options, workload) or (is_example_project and default_edit)
        setattr(options, workload, edit and validate_edit(options.project, *edit))
    options.workloads = (
        options.workloads
        or [workload for workload in WORKLOADS if not get_skip_reason(workload, options)]
        or ["cold"]
    )
    for workload in options.workloads:
        if reason := get_skip_reason(workload, options):
            raise ValueError(reason)


def parse_options(description: str) -> argparse.Namespace:
    parser = make_parser(description)
    options = parser.parse_args()
    try:
        complete_options(options)
    except ValueError as error:
        parser.error(str(error))
    return options
