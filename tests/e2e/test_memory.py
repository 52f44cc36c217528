"""The memory budget and the history behind it."""

import sqlite3

import pytest
from harness import FOUR_ARCHES, TWO_ARCHES, TIMEOUT, wait_until

MIB = 2**20


def get_allocation_command(mebibytes, exit_condition):
    """Returns a shell command that holds `mebibytes` until the Python expression `exit_condition` is true."""
    program = (
        f"import os, time\nheld = b'x' * ({mebibytes} << 20)\nwhile not ({exit_condition}): time.sleep(0.02)"
    )
    return f'/usr/bin/python3 -c "{program}"'


@pytest.mark.real_headers
def test_build_stays_under_a_memory_limit_that_nvcc_threads_exceed(sandbox):
    memory_limit = 520 * MIB
    sandbox.env["ARCHMUX_CACHE"] = "off"
    sandbox.start_daemon(8, f"--ignore-foreign-load --memory {memory_limit // MIB}M")
    rule = f"rule cc\n command = $$A nvcc -t4 {FOUR_ARCHES} -c k.cu -o $out\n"
    sandbox.write("build.ninja", rule + "build a.o: cc\nbuild b.o: cc\nbuild c.o: cc\n")
    assert sandbox.measure_peaks("ninja -j3", A="")[1] > memory_limit
    _, peak_without_history = sandbox.measure_peaks("rm *.o; ninja -j3", A="archmux")
    count, peak_with_history = sandbox.measure_peaks("rm *.o; ninja -j3", A="archmux")
    assert peak_without_history <= memory_limit and peak_with_history <= memory_limit and count > 1
    assert sandbox.get_stats()["requests"]["expanded"] == 6


def test_recorded_peak_persists_and_delays_steps(sandbox):
    sandbox.write("large", "#!/bin/sh\n" + get_allocation_command(200, "os.path.exists('g')"), 0o755)
    sandbox.check_output("touch g; archmux ./large k.cu; rm g")
    sandbox.start_daemon(8, "--ignore-foreign-load --memory 0.5g")
    processes = [sandbox.start("archmux ./large k.cu") for _ in range(3)]
    wait_until(lambda: len(sandbox.get_status()["requests"]) == 3)
    assert (sandbox.get_status()["running"], sandbox.get_wait_reasons()) == (2, {"memory"})
    assert "waiting (memory): whole-command" in sandbox.check_output("archmuxctl status")
    sandbox.write("g", "")
    assert [process.wait(TIMEOUT) for process in processes] == [0] * 3


def test_newest_step_is_cancelled_under_memory_pressure_and_retried(sandbox):
    sandbox.start_daemon(8, "--ignore-foreign-load --memory 400M")
    ccbin = sandbox.write_host_compiler(
        "*__CUDA_ARCH__=8*k.cu*", get_allocation_command(250, "os.path.exists('../go')")
    )
    process = sandbox.start(f"archmux nvcc {ccbin} {TWO_ARCHES} -c k.cu")
    wait_until(lambda: sandbox.get_stats()["steps"]["cancelled_for_memory"] > 0)
    wait_until(lambda: "memory" in sandbox.get_wait_reasons())
    (sandbox.root / "go").touch()
    assert sandbox.wait_for_result(process) == sandbox.run(f"nvcc {ccbin} {TWO_ARCHES} -c k.cu")


@pytest.mark.parametrize(
    "step, kill_command",
    [
        ("*__CUDA_ARCH__=860*k.cu*", "kill -KILL $$"),
        ("*cudafe1.cpp*", "echo 'g++: fatal error: Killed signal terminated program cc1plus' >&2; exit 1"),
    ],
)
def test_killed_step_is_retried_alone(sandbox, step, kill_command):
    sandbox.start_daemon(8)
    ccbin = sandbox.write_host_compiler(
        step, f"if mkdir ../died 2>/dev/null; then {kill_command}; fi; archmuxctl status >../status"
    )
    actual = sandbox.run(f"archmux nvcc {ccbin} {TWO_ARCHES} -c k.cu")
    assert (
        "1 of 8 slots" in (sandbox.root / "status").read_text()
        and sandbox.get_stats()["steps"]["retried_alone"] == 1
    )
    assert actual == sandbox.run(f"nvcc {ccbin} {TWO_ARCHES} -c k.cu")


@pytest.mark.parametrize("corrupt", [lambda data: b"junk" * 999, lambda data: data[:4096] + b"\xff" * 4096])
def test_corrupt_history_is_renamed_and_logged_once(sandbox, corrupt):
    sandbox.check_output("archmux true")
    sandbox.daemon.stop()
    history = sandbox.root / "state/history.sqlite"
    history.write_bytes(corrupt(history.read_bytes()))
    sandbox.start_daemon()
    sandbox.assert_matches_compiler("$A nvcc -arch=sm_80 -ptx k.cu")
    sandbox.daemon.stop()
    assert (sandbox.root / "state/archmuxd.log").read_text().count("is damaged") == 1
    assert history.with_suffix(".sqlite.damaged").exists()
    assert sqlite3.connect(history).execute("SELECT count(*) FROM steps").fetchone()[0] == 6
