"""Faults, one kind at a time, and a short run of the random campaign."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import wire
from campaign import get_name_and_parent
from clang import BARE_HIP, KERNEL as HIP_KERNEL
from harness import CACHE_OFF, FOUR_ARCHES, IS_SANITIZED, ROOT, TIMEOUT, TOOLCHAINS, TWO_ARCHES, wait_until

WARNING_SOURCE = "#warning once\n__global__ void k(){}\n"


def test_random_faults():
    faults = int(os.environ.get("ARCHMUX_TEST_FAULTS", 100))
    campaign = ["unshare", "-rm", sys.executable, ROOT / "tests/e2e/campaign.py", "1", str(faults)]
    counts = json.loads(subprocess.check_output(campaign))
    print(counts)
    assert counts["faults"] >= faults and counts["compiles expanded"] > 0


def test_running_work_is_declared_to_the_next_daemon(sandbox):
    gate = sandbox.create_gate("*k.cu*")
    processes = [sandbox.start(f"archmux nvcc {gate.ccbin} {FOUR_ARCHES} -c k.cu")]
    gate.wait_until_held(2)
    sandbox.daemon.process.kill()
    sandbox.daemon.process.wait()
    # With its own runtime directory, as another user has, it does not see the first launcher's lease.
    other_user = {"XDG_RUNTIME_DIR": str(sandbox.temp)}
    processes.append(sandbox.start(f"archmux {gate.ccbin.split()[1]} -x c++ -E k.cu -o k.i", other_user))
    gate.wait_until_held(3)
    sandbox.start_daemon()
    wait_until(lambda: sandbox.get_status()["running"] == 3)
    processes.append(sandbox.start("archmux touch late"))
    wait_until(lambda: len(sandbox.get_status()["requests"]) == 3)
    assert len(gate.wait_until_held()) == 3 and "late" not in sandbox.read_files()
    gate.open()
    assert [process.wait(TIMEOUT) for process in processes] == [0] * 3
    assert (sandbox.get_stats()["steps"]["declared"], sandbox.get_stats()["requests"]["expanded"]) == (2, 1)
    assert sandbox.read_files() == sandbox.run(f"nvcc {gate.ccbin} {FOUR_ARCHES} -c k.cu").files


@pytest.mark.parametrize("removed", ["archmux/*.sock", "archmux"])
def test_daemon_recreates_its_socket(sandbox, removed):
    del sandbox.env["ARCHMUX_SOCKET"]
    sandbox.check_output("archmux true")
    pid = sandbox.get_status()["pid"]
    sandbox.check_output(f"rm -r ../{removed}")
    wait_until(lambda: list(sandbox.root.glob("archmux/*.sock")))
    assert sandbox.get_status()["pid"] == pid


def test_daemon_without_free_descriptors_survives_a_control_request(sandbox):
    pid = sandbox.daemon.process.pid
    wait_until(
        lambda: "serves" in (sandbox.root / "state/archmuxd.log").read_text()
        if (sandbox.root / "state/archmuxd.log").exists()
        else False
    )
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (len(os.listdir(f"/proc/{pid}/fd")) + 5, limits[1]))
    assert sandbox.run("archmuxctl status").status == 1
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert sandbox.get_status()["pid"] == pid


def test_removed_scratch_directory_falls_back_without_repeated_diagnostics(sandbox):
    sandbox.write("k.cu", WARNING_SOURCE)
    sandbox.start_daemon(1)
    gate = sandbox.create_gate()
    process = sandbox.start(
        f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu",
        {"ARCHMUX_DIAGNOSTICS": "raw", "ARCHMUX_DISABLE": "early-host"},
    )
    gate.wait_until_held()
    shutil.rmtree(next(sandbox.temp.glob("archmux-*")))
    gate.open()
    assert sandbox.wait_for_result(process) == sandbox.run(f"nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu")
    assert sandbox.read_log()[0]["reason"] == "system-error"


def test_scratch_disk_that_holds_only_the_plain_compile(sandbox):
    sandbox.write("k.hip", HIP_KERNEL)
    outcomes = set()
    for pages in range(6, 40, 3):
        script = f"unshare -rm sh -c 'mount -t tmpfs -o size={4 * pages}k none $TMPDIR && $A {BARE_HIP} -O2 -c k.hip'"
        expected, actual = sandbox.run_plain_and_archmux(f"rm -rf k.o $XDG_CACHE_HOME; {script}")
        assert expected.status != 0 or actual == expected
        outcomes.add((actual.status, sandbox.read_log()[-1].get("reason")))
    assert {(0, "system-error"), (0, None)} <= outcomes


def test_output_truncated_by_a_full_disk_is_never_used(sandbox):
    """cicc, ptxas and fatbinary exit with 0 after a failed write. Each iteration has one more page of space."""
    command = "nvcc -arch=sm_80 -fatbin k.cu"
    sandbox.start_daemon(1)
    sandbox.check_output(f"mkdir ../intermediate; {command} --keep --keep-dir ../intermediate")
    expected = sandbox.run(command).files
    page_count = sum(-(-path.stat().st_size // 4096) for path in (sandbox.root / "intermediate").iterdir())
    reasons = set()
    for pages in range(page_count - 8, page_count + 6):
        mount = f"mount -t tmpfs -o size={4 * pages}k none $TMPDIR"
        sandbox.run(f"rm -rf $XDG_CACHE_HOME; unshare -rm sh -c '{mount} && archmux {command}'")
        reasons.add(reason := sandbox.read_log()[-1].get("reason"))
        assert reason or sandbox.read_files() == expected
        assert sandbox.run(f"rm -f k.fatbin; archmux {command}").files == expected
    assert reasons == {"system-error", None}


@pytest.mark.parametrize(
    "epilogue",
    [
        "fclose(f);",
        "",
        "fflush(f); fclose(f);",
        "fflush_unlocked(f); fclose(f);",
        "fflush(f); _exit(0);",
        "rewind(f); fclose(f);",
        "fflush_unlocked(f); clearerr(f);",
        'write(fileno(f), "x", 1); _exit(0);',
    ],
)
def test_tool_that_ignores_a_failed_write_falls_back_to_the_plain_compiler(sandbox, epilogue):
    """With the empty `epilogue`, `exit` flushes the stream, as in cicc."""
    start = 'FILE* f = fopen("/dev/full", "w"); fputs("x", f);'
    sandbox.write("spill.c", f"#include <stdio.h>\n#include <unistd.h>\nint main() {{ {start} {epilogue} }}")
    sandbox.check_output("gcc -w spill.c -o ../spill")
    sandbox.write(
        "g++", f'#!/bin/sh\ncase "$*" in *k.cu*) {sandbox.root}/spill;; esac\nexec /usr/bin/g++ "$@"\n', 0o755
    )
    expected, actual = sandbox.run_plain_and_archmux("$A nvcc -ccbin ./g++ -arch=sm_80 -ptx k.cu")
    assert actual == expected and expected.status == 0 and sandbox.read_log()[-1]["reason"] == "system-error"


@pytest.mark.parametrize("setting", ["export ARCHMUX_CACHE=off", "ulimit -f 100000", "ulimit -n 100"])
def test_disk_that_is_full_only_while_a_tool_writes(sandbox, setting):
    """archmux stages the output in TMPDIR, where plain nvcc does not write it."""
    toolkit, real = sandbox.root / "toolkit", Path(sandbox.nvcc).parents[1]
    sandbox.check_output(
        f"mkdir -p {toolkit}/bin; cd {toolkit}; ln -s {real}/[!b]* .; ln -s {real}/bin/* bin"
    )
    sandbox.check_output(f"cd {toolkit}/bin; rm nvcc nvcc.profile ptxas; cp {real}/bin/nvcc{{,.profile}} .")
    sandbox.check_output(f"echo 'PATH += {toolkit}/bin:' >>{toolkit}/bin/nvcc.profile")
    fill = f"head -c 50M /dev/zero >{sandbox.temp}/other 2>/dev/null"
    sandbox.write(
        toolkit / "bin/ptxas",
        f'#!/bin/sh\nenv -i {fill}\n{real}/bin/ptxas "$@"\nrm {sandbox.temp}/other\n',
        0o755,
    )
    mount = "mount -t tmpfs -o size=40m none $TMPDIR"
    expected, actual = sandbox.run_plain_and_archmux(
        f"unshare -rm sh -c '{mount} && {setting} && $A {toolkit}/bin/nvcc -arch=sm_80 -cubin k.cu'"
    )
    assert (
        actual == expected
        and expected.files["k.cubin"][2]
        and sandbox.read_log()[-1]["reason"] == "system-error"
    )


@pytest.mark.parametrize("setting", ["export ARCHMUX_CACHE=off", "ulimit -f 100000", "ulimit -n 100"])
def test_steps_are_traced_without_the_cache_and_under_limits(sandbox, setting):
    uncached = None if setting.startswith("ulimit -n") else CACHE_OFF
    sandbox.assert_matches_compiler(f"{setting}; $A nvcc -arch=sm_80 -cubin k.cu", uncached=uncached)


@pytest.mark.parametrize("limit", range(8, 26, 3))
def test_few_descriptors(sandbox, limit):
    sandbox.write("k.hip", HIP_KERNEL)
    expected, actual = sandbox.run_plain_and_archmux(f"ulimit -n {limit}; $A {BARE_HIP} -O2 -c k.hip")
    assert actual == expected and expected.status == 0


def test_killed_guard_leaves_no_process(sandbox):
    gate = sandbox.create_gate("*k.cu*")
    process = sandbox.start(f"archmux nvcc {gate.ccbin} -arch=sm_80 -ptx k.cu", {"ARCHMUX_CACHE": "off"})
    (first,) = gate.wait_until_held()
    guard = first
    while not get_name_and_parent(guard)[0].startswith("step-guard"):
        guard = get_name_and_parent(guard)[1]
    os.kill(guard, signal.SIGKILL)
    gate.wait_until_held(2)
    assert first not in sandbox.list_processes()
    gate.open()
    assert sandbox.wait_for_result(process).status == 0


def test_nvccs_own_jobserver_option(sandbox):
    flags = f"{FOUR_ARCHES} --jobserver -t4 -split-compile 2 -c k.cu"
    sandbox.start_daemon(8)
    sandbox.write("Makefile", f"all:\n\t+$A nvcc {flags}\n")
    make = f"{TOOLCHAINS}/build-tools/bin/make -j2"
    sandbox.check_output(make, A="")
    expected = sandbox.read_files()
    assert sandbox.measure_peaks(make, A="archmux")[0] <= 2 and sandbox.read_files() == expected
    assert sandbox.read_log()[0]["outcome"] == "expanded" and "uncached" not in sandbox.read_log()[0]


def test_makes_limit_holds_when_a_recipe_clears_makeflags(sandbox):
    sandbox.start_daemon(8)
    sandbox.write("Makefile", f"all:\n\tenv -u MAKEFLAGS archmux nvcc {FOUR_ARCHES} -c k.cu\n")
    sandbox.check_output("make -j2")
    assert sandbox.get_status()["peak_running"] == 2


def test_depfile_of_two_sources_and_quotes_in_a_flags_variable(sandbox):
    sandbox.write("m.cpp", "")
    sandbox.write("n.cpp", "")
    sandbox.assert_matches_compiler("$A nvcc -MM m.cpp n.cpp -MF x.d")
    sandbox.assert_matches_compiler("$A nvcc -MD -c k.cu", "unusual-argument", NVCC_APPEND_FLAGS='-MT "a b"')


def test_database_option_in_a_response_file(sandbox):
    sandbox.write("k.hip", HIP_KERNEL)
    sandbox.write("flags", "-MJ k.json")
    sandbox.check_output(f"archmux {BARE_HIP} @flags -c k.hip")
    assert (
        "archmux-" not in (sandbox.work / "k.json").read_text()
        and sandbox.read_log()[0]["outcome"] == "expanded"
    )


def test_two_thousand_launchers_beside_stalled_clients(sandbox):
    idle_peer, partial_writer, non_reader = (wire.Peer(wire.connect(sandbox.daemon.socket)) for _ in range(3))
    partial_writer.connection.sendall(b"\x40\0\0\0\x0a")
    non_reader.send_hello().connection.sendall(wire.encode_frame(wire.pb.ToDaemon(ping={})) * 100_000)
    gate = sandbox.create_gate("*", is_busy=True)
    holders = [sandbox.start(f"archmux {gate.ccbin.split()[1]} --version") for _ in range(2)]
    gate.wait_until_held(2)
    count = 200 if IS_SANITIZED else 2000
    process = sandbox.start(
        f"for n in $(seq {count}); do archmux true & done; wait", {"ARCHMUX_CACHE": "off"}
    )
    wait_until(lambda: sandbox.get_status()["queue_depth"] == count)
    gate.open()
    assert [sandbox.wait_for_result(each).status for each in (process, *holders)] == [0] * 3
    assert (
        sandbox.get_stats()["reasons"] == {"other-compiler": count + 2}
        and sandbox.get_status()["peak_running"] == 2
    )
    assert sandbox.get_stats()["connections"]["refused"] == 0
