#!/usr/bin/env python3
"""Times archmux and its peers in interleaved rounds, and prints Markdown tables."""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from cache import bench_cold, bench_edits, bench_hits, bench_overlay_hits
from comparison import (
    BIN,
    CORPUS,
    EXAMPLES,
    HIP,
    SIX_ARCHES,
    Variant,
    compare_variants,
    make_archmux_variant,
    make_hip_command,
    make_nvcc_command,
    print_header,
    time_variant,
)
from load import bench_load, bench_scale
from remote import bench_remote
from reports import bench_reports


def bench_nvcc(repeats: int) -> None:
    print_header()
    for source, flags in [
        ("templates.cu", "-O3"),
        ("templates.cu", "-O2 -g"),
        ("thrust.cu", "-O3"),
        ("tiny.cu", "-O3"),
    ]:
        argv = make_nvcc_command(source, flags)
        compare_variants(
            f"`{source} {flags}`",
            [Variant("`nvcc -t0`", [*argv, "-t0"]), make_archmux_variant(argv)],
            repeats,
        )


def bench_hip(repeats: int) -> None:
    print_header()
    compile_command = make_hip_command("templates.hip")
    compare_variants(
        "`templates.hip -O3`",
        [Variant("clang", compile_command), make_archmux_variant(compile_command)],
        repeats,
    )
    subprocess.run([*compile_command, "-fgpu-rdc", "-fPIC", "-o", "rdc.o"], check=True)
    link_command = [*HIP, "-fgpu-rdc", "--hip-link", "-shared", "rdc.o", "-o", "rdc.so"]
    compare_variants(
        "Its rdc link", [Variant("clang", link_command), make_archmux_variant(link_command)], repeats
    )


def bench_optimizations(repeats: int) -> None:
    print_header()
    argv = make_nvcc_command("templates.cu", "-O3")
    variants = [
        make_archmux_variant(argv, disabled) for disabled in ("early-host,malloc", "early-host", "malloc", "")
    ]
    compare_variants("`templates.cu -O3`", variants, repeats)


def bench_build(repeats: int) -> None:
    """Times a whole ninja build, and prints the simulator's prediction for it."""
    print_header()
    sources = sorted([*CORPUS.glob("*.cu"), *EXAMPLES.glob("*.cu")])
    rule = f"rule cc\n command = $$LAUNCHER nvcc $$THREADS {' '.join(SIX_ARCHES)} -O3 -c $in -o $out\n"
    Path("build.ninja").write_text(rule + "".join(f"build {path.stem}.o: cc {path}\n" for path in sources))
    ninja = ["sh", "-c", "rm -f *.o; : >daemon.log; ninja --quiet"]
    variants = [
        Variant("Plain nvcc", ninja),
        Variant("`nvcc -t0`", ninja, {"THREADS": "-t0"}),
        Variant("archmux", ninja, {"LAUNCHER": str(BIN / "archmux")}, "expanded"),
    ]
    compare_variants(f"ninja, {len(sources)} files", variants, repeats)
    print(flush=True)
    subprocess.run([BIN / "simulate", "daemon.log", "--cores", str(len(os.sched_getaffinity(0)))], check=True)


def bench_launcher(repeats: int) -> None:
    plain, launched = Variant("plain", ["/bin/true"]), Variant("archmux", [str(BIN / "archmux"), "/bin/true"])
    added = statistics.median(time_variant(launched) - time_variant(plain) for _ in range(100 * repeats))
    print(f"The launcher adds {added * 1000:.1f} ms to /bin/true.")
    # The step's parent is its supervisor, whose parent is the launcher.
    probe = "grep VmHWM /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/status"
    kibibytes = int(subprocess.check_output([BIN / "archmux", "sh", "-c", probe]).split()[1])
    print(f"Its peak resident size is {kibibytes / 1024:.1f} MiB.")


SUITES: dict[str, Callable[[int], None]] = {
    "nvcc": bench_nvcc,
    "build": bench_build,
    "hip": bench_hip,
    "hits": bench_hits,
    "overlay": bench_overlay_hits,
    "edits": bench_edits,
    "cold": bench_cold,
    "reports": bench_reports,
    "load": bench_load,
    "scale": bench_scale,
    "remote": bench_remote,
    "levers": bench_optimizations,
    "launcher": bench_launcher,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ.update(
            ARCHMUX_SOCKET=f"{directory}/daemon.sock", SPDLOG_LEVEL="debug", ARCHMUX_CACHE="off"
        )
        with open("daemon.log", "a") as log, subprocess.Popen(
            [BIN / "archmuxd", "--state-dir", directory, "--http", "0"], stderr=log
        ) as daemon:
            try:
                while daemon.poll() is None and not Path("daemon.sock").exists():
                    time.sleep(0.01)
                for suite in arguments.suites:
                    print(f"\n{suite}, on {len(os.sched_getaffinity(0))} cores\n")
                    SUITES[suite](arguments.repeats)
            finally:
                daemon.terminate()


if __name__ == "__main__":
    main()
