"""Times variants of one command in interleaved rounds, and prints the comparison."""

import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

CORPUS = Path(__file__).resolve().parent / "corpus"
EXAMPLES = Path(__file__).resolve().parents[2] / "docs/examples"
BIN = Path(__file__).resolve().parents[2] / "build/release/bin"
SIX_ARCHES = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in (75, 80, 86, 89, 90, 120)]
HIP = ["clang++-19", "-O3", "--rocm-path=/usr", "--offload-arch=gfx906,gfx908,gfx90a,gfx1030"]


@dataclass
class Variant:
    """One way to run the command that is being timed."""

    name: str
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # Text that ARCHMUX_LOG must contain after each run, so that a fallback is never timed as a split.
    expected_outcome: str = ""
    # Runs before each timed run.
    prepare: Callable[[], object] = lambda: None


def time_variant(variant: Variant) -> float:
    variant.prepare()
    log = Path("archmux.log")
    log.write_text("")
    env = {**os.environ, **variant.env, **({"ARCHMUX_LOG": str(log)} if variant.expected_outcome else {})}
    start = time.perf_counter()
    subprocess.run(variant.argv, env=env, check=True)
    elapsed = time.perf_counter() - start
    if variant.expected_outcome not in log.read_text():
        raise SystemExit(f"{variant.name}: expected {variant.expected_outcome} in the log: {log.read_text()}")
    return elapsed


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare_variants(
    title: str,
    variants: list[Variant],
    repeats: int,
    before_round: Callable[[int], object] = lambda _: None,
) -> None:
    """Prints a table row for each variant, with its speed relative to the first.

    Ratios are computed within a round, since a shared host's speed drifts.
    `before_round` is called with the round's index.
    """
    times: list[list[float]] = [[] for _ in variants]
    cpu_seconds = [0.0 for _ in variants]
    for round_index in range(repeats):
        before_round(round_index)
        for index, variant in enumerate(variants):
            cpu_seconds_before = get_child_cpu_seconds()
            times[index].append(time_variant(variant))
            cpu_seconds[index] += get_child_cpu_seconds() - cpu_seconds_before
    for variant, variant_times, variant_cpu_seconds in zip(variants, times, cpu_seconds):
        ratios = [baseline / seconds for baseline, seconds in zip(times[0], variant_times)]
        utilization = variant_cpu_seconds / sum(variant_times) / len(os.sched_getaffinity(0))
        speed = f"{statistics.median(ratios):.2f}x | {min(ratios):.2f}-{max(ratios):.2f}"
        print(
            f"| {title} | {variant.name} | {statistics.median(variant_times):.4g} | {utilization:.0%} | {speed} |",
            flush=True,
        )


def make_archmux_variant(argv: list[str], disabled: str = "") -> Variant:
    """`disabled` is the value of ARCHMUX_DISABLE."""
    name = f"archmux without {disabled}" if disabled else "archmux"
    return Variant(name, [str(BIN / "archmux"), *argv], {"ARCHMUX_DISABLE": disabled}, "expanded")


def print_header() -> None:
    print("| Workload | Run by | Seconds | Cores busy | Speed | Range |\n|---|---|---|---|---|---|")


def make_nvcc_command(source: str, flags: str) -> list[str]:
    return ["nvcc", *SIX_ARCHES, *flags.split(), "-c", str(CORPUS / source), "-o", "out.o"]


def make_hip_command(source: str) -> list[str]:
    libraries = next(Path("/usr/lib").glob("*/amdgcn/bitcode"))
    return [*HIP, f"--rocm-device-lib-path={libraries}", "-c", str(CORPUS / source)]
