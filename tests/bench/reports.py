"""Times the daemon's start and reports with a short and a long history, and measures its idle usage."""

import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

from comparison import BIN, make_nvcc_command

IDLE_SECONDS = 30
REPORTS = ("set --jobs 64", "status", "top", "stats", "slow", "slow --all", "trace", "cache", "doctor")


def time_action(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def run_archmuxctl(*arguments: str) -> bytes:
    return subprocess.check_output([BIN / "archmuxctl", *arguments])


def print_idle_usage(process: Path) -> None:
    def read_cpu_seconds() -> float:
        return (
            sum(int((task / "schedstat").read_text().split()[0]) for task in (process / "task").iterdir())
            / 1e9
        )

    time.sleep(12)
    before = read_cpu_seconds()
    time.sleep(IDLE_SECONDS)
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    print(
        f"\nIdle after that, it holds {resident / 1e6:.1f} MB and uses {(read_cpu_seconds() - before) / IDLE_SECONDS:.3%} of a CPU."
    )


def time_start_and_stop(stop_command: str) -> dict[str, float]:
    """Times a daemon on a copy of the state. Its start lasts until it has served one command."""
    with tempfile.TemporaryDirectory() as state:
        for path in Path().glob("*.sqlite*"):
            shutil.copy(path, state)
        socket = Path(state, "socket")
        env = {**os.environ, "ARCHMUX_SOCKET": str(socket), "SPDLOG_LEVEL": "error"}
        start = time.perf_counter()
        with subprocess.Popen([BIN / "archmuxd", "--state-dir", state], env=env) as daemon:
            while daemon.poll() is None and not socket.exists():
                time.sleep(0.001)
            subprocess.run([BIN / "archmux", "true"], env=env, check=True)
            started = time.perf_counter()
            subprocess.run([BIN / "archmuxctl", stop_command], env=env, check=True, capture_output=True)
    return {"The daemon's start": started - start, stop_command: time.perf_counter() - started}


def measure_round(command: list[str], address: str) -> dict[str, float]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    times = time_start_and_stop("stop") | time_start_and_stop("drain")
    for page in ("", "state.json", "metrics"):
        times[f"GET /{page}"] = time_action(lambda: opener.open(f"http://{address}/{page}").read())
    for report in (*REPORTS, f"why {command[-3]}", f"plan -- {' '.join(command)}"):
        times[" ".join(report.split()[: 2 if report in REPORTS else 1])] = time_action(
            lambda: run_archmuxctl(*report.split())
        )
    return times


def bench_reports(repeats: int) -> None:
    os.environ.update(ARCHMUX_CACHE="on", ARCHMUX_CACHE_DIR=os.path.abspath("archmux-cache"))
    command = make_nvcc_command("tiny.cu", "-O3")
    subprocess.run([BIN / "archmux", *command], check=True)
    status = json.loads(run_archmuxctl("status", "--json"))
    short_history_rounds = [measure_round(command, status["http"]) for _ in range(repeats)]
    dry_run = subprocess.run(
        [*command, "--dryrun"], env={**os.environ, "TMPDIR": "/tmp"}, capture_output=True, check=True
    )
    Path("dry-run-output").write_bytes(dry_run.stderr)
    subprocess.run([BIN / "fill_history", "dry-run-output", "/tmp", "100000", "5"], check=True)
    long_history_rounds = [measure_round(command, status["http"]) for _ in range(repeats)]
    print("| Interface | After one compile, ms | After 100,000 steps |\n|---|---|---|")
    for name in short_history_rounds[0]:
        medians = (
            statistics.median(times[name] for times in rounds)
            for rounds in (short_history_rounds, long_history_rounds)
        )
        print(f"| {name} | {' | '.join(f'{seconds * 1000:.0f}' for seconds in medians)} |")
    print_idle_usage(Path(f"/proc/{status['pid']}"))
