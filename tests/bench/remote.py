"""Measures the traffic and latency of remote steps, with servers on loopback. Run it under `unshare -rn`."""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from comparison import BIN, make_hip_command, make_nvcc_command
from reports import run_archmuxctl

TESTS = Path(__file__).resolve().parents[1]
# The host compile sleeps in the only slot, so a cicc step goes remote meanwhile.
SLOW_HOST_COMPILER = '#!/bin/sh\ncase "$*" in *cudafe1.cpp*) sleep 1;; esac\nexec g++ "$@"\n'


def measure_cicc_ms(number: int, server: str) -> list[float]:
    """Compiles a small source that contains `number`, and returns the times of its cicc steps.

    If `server` is not empty, only the steps that ran remotely are included.
    """
    Path("k.cu").write_text(f"__global__ void k(int* p) {{ *p = {number}; }}\n")
    arches = [f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in (80, 86)]
    argv = [str(BIN / "archmux"), "nvcc", "-ccbin", "host/g++", *arches, "-c", "k.cu"]
    # A separate shell makes the command a separate build.
    subprocess.run(
        ["sh", "-c", '"$@"; exit', "sh", *argv], env={**os.environ, "ARCHMUX_REMOTE": server}, check=True
    )
    steps = [event for event in json.loads(run_archmuxctl("trace"))["traceEvents"] if "cicc" in event["name"]]
    return [step["dur"] / 1000 for step in steps if (step["args"]["outcome"] == "remote") == bool(server)]


def print_traffic(title: str, argv: list[str], server: str) -> None:
    run_archmuxctl("cache", "--clear")
    run_archmuxctl("stats", "--zero")
    subprocess.run([BIN / "archmux", *argv], env={**os.environ, "ARCHMUX_REMOTE": server}, check=True)
    stats = json.loads(run_archmuxctl("stats", "--json"))
    count = stats["steps"]["remote"]
    sent, received = (stats["remote"][f"bytes_{direction}"] / 1e6 for direction in ("sent", "received"))
    print(f"| {title} | {count} | {sent:.1f} | {sent / count:.2f} | {received / count:.2f} |", flush=True)


def print_overhead(name: str, server: str, repeats: int) -> None:
    run_archmuxctl("cache", "--clear")
    # The first round sends the tool.
    rounds = [
        (measure_cicc_ms(2 * number, ""), measure_cicc_ms(2 * number + 1, server))
        for number in range(4 * repeats + 1)
    ][1:]
    added_ms = sorted(ms - statistics.mean(local) for local, remote in rounds for ms in remote)
    local_ms = statistics.median(ms for local, _ in rounds for ms in local)
    print(
        f"| {name} | {local_ms:.0f} | {statistics.median(added_ms):.0f} | {added_ms[0]:.0f} to {added_ms[-1]:.0f} |",
        flush=True,
    )


@contextlib.contextmanager
def start_server(program: list[str], port: int) -> Iterator[str]:
    """Runs `program` and yields its URL.

    Its files are on tmpfs, since Bazel's worker copies the tool for each step.
    """
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory, subprocess.Popen(
        [*program, directory, str(port)], stderr=subprocess.DEVNULL
    ) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)) != 0:
                assert server.poll() is None, "the server did not start"
                time.sleep(0.1)
            yield f"grpc://127.0.0.1:{port}"
        finally:
            server.kill()


def bench_remote(repeats: int) -> None:
    if [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] or "4294967295" in Path(
        "/proc/self/uid_map"
    ).read_text():
        raise SystemExit(
            "the servers execute any command that they receive: run this benchmark under unshare -rn"
        )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ.update(
        ARCHMUX_CACHE="on", ARCHMUX_CACHE_DIR=os.path.abspath("archmux-cache"), XDG_RUNTIME_DIR=os.getcwd()
    )
    Path("host").mkdir()
    Path("host/g++").write_text(SLOW_HOST_COMPILER)
    Path("host/g++").chmod(0o755)
    run_archmuxctl("set", "--jobs", "1")
    with start_server([f"{TESTS}/worker.sh"], 20000) as server:
        print(
            "| Compile | Remote steps | MB sent | MB sent per step | MB received per step |\n|---|---|---|---|---|"
        )
        print_traffic("`thrust.cu`, including the tool upload", make_nvcc_command("thrust.cu", "-O3"), server)
        print_traffic("`templates.cu`", make_nvcc_command("templates.cu", "-O3"), server)
        print_traffic("`templates.hip`, including the tool upload", make_hip_command("templates.hip"), server)
        print_traffic("`templates.hip -O2`", [*make_hip_command("templates.hip"), "-O2"], server)
        print("\n| Server | Local cicc step, ms | Added when remote, ms | Range |\n|---|---|---|---|")
        print_overhead("Bazel's worker", server, repeats)
    with start_server(["/usr/bin/python3", f"{TESTS}/e2e/strict_server.py"], 20001) as server:
        print_overhead("The test server", server, repeats)
    # With a socket path that does not exist, this stops archmux-remote but not the daemon.
    subprocess.run(
        [BIN / "archmuxctl", "stop"], env={**os.environ, "ARCHMUX_SOCKET": "none"}, capture_output=True
    )
    run_archmuxctl("set", "--jobs", str(len(os.sched_getaffinity(0))))
    os.environ["ARCHMUX_CACHE"] = "off"
