"""Measures the daemon under many launchers, and compiles with each kind of max_size input at two sizes."""

import json
import os
import resource
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from comparison import BIN, CORPUS, Variant, time_variant
from reports import run_archmuxctl

LAUNCHER = str(BIN / "archmux")
BARE_HIP = ["clang++-19", "-nogpuinc", "-nogpulib", "-O1", "--offload-arch=gfx906,gfx90a"]
GPUS = "900 902 904 906 908 909 90a 90c 940 941 942 1010 1011 1012 1013".split()


def read_resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def print_load(title: str, pid: int, repeats: int) -> None:
    times = [time_variant(Variant("true", [LAUNCHER, "true"])) * 1000 for _ in range(100 * repeats)]
    percentile_99 = statistics.quantiles(times, n=100)[-1]
    print(
        f"| {title} | {read_resident_mb(pid):.0f} | {statistics.median(times):.1f} | {percentile_99:.1f} |",
        flush=True,
    )


def bench_load(repeats: int) -> None:
    """The 2,000 launchers wait for their own build's -j, so other builds still get slots."""
    pid = json.loads(run_archmuxctl("set", "--jobs", "8", "--json"))["pid"]
    print("| State | Daemon, MB | `archmux true`, ms | 99th percentile |\n|---|---|---|---|")
    print_load("Idle", pid, repeats)
    wait_loop = "until [ -e go ]; do sleep 0.1; done"
    script = (
        f"{LAUNCHER} sh -c '{wait_loop}' & sleep 1; for n in $(seq 1999); do {LAUNCHER} true & done; wait"
    )
    launchers = subprocess.Popen(["setsid", "sh", "-c", script], env={**os.environ, "MAKEFLAGS": "-j1"})
    while len(json.loads(run_archmuxctl("status", "--json"))["requests"]) < 2000:
        time.sleep(0.5)
    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as stalled:
        for client in (silent, stalled):
            client.connect(os.environ["ARCHMUX_SOCKET"])
        stalled.sendall(b"\x40\0\0\0\x0a")
        print_load("2,000 launchers, a silent client, and one that stalls in mid-message", pid, repeats)
        dry_run = ["nvcc", "--dryrun", "-ptx", str(CORPUS / "tiny.cu")]
        Path("dry-run-output").write_bytes(
            subprocess.run(dry_run, env={**os.environ, "TMPDIR": "/tmp"}, capture_output=True).stderr
        )
        for part in range(1, 5):
            start = time.perf_counter()
            subprocess.run([BIN / "fill_history", "dry-run-output", "/tmp", str(2 * 25_000), "1"], check=True)
            print_load(
                f"Plus {25_000 * part:,} requests, at {25_000 / (time.perf_counter() - start):.0f} a second",
                pid,
                repeats,
            )
    Path("go").touch()
    launchers.wait()
    stats = json.loads(run_archmuxctl("stats", "--json"))
    print(f"\nExpanded: {stats['requests']['expanded']}. Refused: {stats['connections']['refused']}.")
    run_archmuxctl("set", "--jobs", str(len(os.sched_getaffinity(0))))


def measure_command(argv: list[str]) -> str:
    """Runs `argv`, and returns its time and the peak memory of its largest process, as text.

    A child inherits this process's peak, so a peak that is not above that is omitted.
    """
    start = time.perf_counter()
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, argv
    has_peak = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{time.perf_counter() - start:.3g} s" + (
        f", {usage.ru_maxrss / 1024:.0f} MiB" if has_peak else ""
    )


def make_arches_command(count: int) -> list[str]:
    Path("k.hip").write_text("int host;\n")
    pairs = [f"gfx{gpu}:xnack{sign}" for gpu in GPUS for sign in "+-"]
    others = "600 601 602 700 701 702 703 704 705 801 802 803 805 810 1030 1031 1032 1033 1034 1035 1036 1100 1101 1102 1103 1150 1151 1152 1200 1201"
    names = [*pairs, *(f"gfx{gpu}" for gpu in others.split())][:count]
    return [*BARE_HIP[:-1], *(f"--offload-arch={name}" for name in names), "-c", "k.hip"]


def make_diagnostics_command(megabytes: int) -> list[str]:
    """Each of the three passes prints a third of the `megabytes`."""
    Path("k.hip").write_text("".join(f"#warning {number:01000}\n" for number in range(megabytes * 315)))
    return [*BARE_HIP, "-fno-caret-diagnostics", "-c", "k.hip"]


def make_headers_command(count: int) -> list[str]:
    for number in range(count):
        Path(f"h{number}.h").write_text(f"#pragma once\nint f{number}();\n")
    Path("k.cu").write_text(
        "".join(f'#include "h{number}.h"\n' for number in range(count)) + "__global__ void k(){}\n"
    )
    return ["nvcc", "-MD", "-c", "k.cu"]


def make_long_command(kilobytes: int) -> list[str]:
    Path("k.hip").write_text("int host;\n")
    return [*BARE_HIP, *(f"-DV{number:06}={'1' * 990}" for number in range(kilobytes)), "-c", "k.hip"]


def fill_cache(count: int) -> None:
    """Creates `count` empty files, which take as long to scan as real entries."""
    for shard in range(256):
        directory = Path(f"archmux-cache/store/{shard:02x}")
        directory.mkdir(parents=True, exist_ok=True)
        for number in range(count // 256):
            os.close(os.open(f"{directory}/{number:030x}", os.O_CREAT))


def bench_scale(_: int) -> None:
    os.environ.update(
        ARCHMUX_CACHE="on", ARCHMUX_CACHE_DIR=os.path.abspath("archmux-cache"), ARCHMUX_LOG="archmux.log"
    )
    inputs: list[tuple[str, Callable[[int], list[str]], int]] = [
        ("architectures", make_arches_command, 60),
        ("MB of diagnostics", make_diagnostics_command, 100),
        ("headers", make_headers_command, 20_000),
        ("kB of command line", make_long_command, 2000),
    ]
    print("| Input | Plain | archmux, empty cache | archmux, hit | Outcomes |\n|---|---|---|---|---|")
    for unit, make_command, max_size in inputs:
        for size in (max_size // 10, max_size):
            argv = make_command(size)
            Path("archmux.log").write_text("")
            results = [
                measure_command(argv),
                measure_command([LAUNCHER, *argv]),
                measure_command([LAUNCHER, *argv]),
            ]
            outcomes = [
                line.split(" status=")[0].split("=")[-1]
                for line in Path("archmux.log").read_text().splitlines()
            ]
            print(f"| {size:,} {unit} | {' | '.join(results)} | {', '.join(outcomes)} |", flush=True)
    print("\n| Cache entries | A hit | `cache` | `cache --trim` |\n|---|---|---|---|")
    argv = [LAUNCHER, *make_arches_command(2)]
    measure_command(argv)
    for count in (100_000, 1_000_000):
        fill_cache(count)
        results = [
            measure_command(command)
            for command in (argv, [f"{LAUNCHER}ctl", "cache"], [f"{LAUNCHER}ctl", "cache", "--trim"])
        ]
        print(f"| {count:,} | {' | '.join(results)} |", flush=True)
    shutil.rmtree("archmux-cache")
    os.environ.update(ARCHMUX_CACHE="off", ARCHMUX_LOG="")
