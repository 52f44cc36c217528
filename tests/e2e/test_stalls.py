"""The budget holds, and nothing deadlocks, while the daemon, a launcher or a tool is stalled."""

import os
import signal
from pathlib import Path

import pytest
import wire
from campaign import get_name_and_parent
from harness import TWO_ARCHES, TIMEOUT, wait_until

# Logs its start and its end, and runs until the file `go`, or `go.NAME` for its argument, exists.
GATED_JOB = """#!/bin/sh
echo 1 >>../events; touch started.$1
until [ -e go ] || [ -e go.$1 ] || [ ! -e job ]; do sleep 0.05; done
echo -1 >>../events
"""


@pytest.fixture
def sandbox(sandbox):
    sandbox.write("job", GATED_JOB, 0o755)
    yield sandbox
    sandbox.write("go", "")
    sandbox.daemon.process.send_signal(signal.SIGCONT)


def start_jobs(sandbox, names):
    return [sandbox.start(f"exec archmux ./job {name}", start_new_session=True) for name in names]


def count_started_jobs(sandbox):
    return len(list(sandbox.work.glob("started.*")))


def get_peak_concurrency(sandbox):
    running_count = peak_count = 0
    for event in (sandbox.root / "events").read_text().split():
        running_count += int(event)
        peak_count = max(peak_count, running_count)
    return peak_count


def finish_jobs(sandbox, processes):
    sandbox.write("go", "")
    assert [process.wait(TIMEOUT) for process in processes] == [0] * len(processes)


def is_marked_unresponsive(sandbox):
    return any(path.name.endswith(".unresponsive") for path in (sandbox.root / "archmux").iterdir())


def wait_until_blocked(process):
    """Waits until the launcher has slept several times, so it has had the chance to start its command."""

    def count_sleeps():
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])

    wait_until(lambda: get_name_and_parent(process.pid)[0] == "archmux")
    initial_count = count_sleeps()
    wait_until(lambda: count_sleeps() >= initial_count + 5)


def stop_daemon_after_grant(sandbox, slot_count):
    sandbox.start_daemon(slot_count)
    sandbox.check_output("archmux true")
    sandbox.daemon.stop()


def test_stalled_daemon_keeps_its_budget_and_launchers_reconnect(sandbox):
    sandbox.start_daemon(3)
    processes = start_jobs(sandbox, range(3))
    wait_until(lambda: count_started_jobs(sandbox) == 3)
    processes += start_jobs(sandbox, range(3, 8))
    wait_until(lambda: sandbox.get_status()["queue_depth"] == 5)
    sandbox.daemon.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_marked_unresponsive(sandbox))
    wait_until_blocked(processes[-1])
    assert count_started_jobs(sandbox) == 3
    sandbox.write("go.0", "")
    wait_until(lambda: count_started_jobs(sandbox) == 4)
    sandbox.daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: [sandbox.get_status()[name] for name in ("running", "queue_depth")] == [3, 4])
    assert not is_marked_unresponsive(sandbox)
    finish_jobs(sandbox, processes)
    assert get_peak_concurrency(sandbox) == 3


def test_timeout_is_shared_and_frees_the_slots_of_dropped_connections(sandbox):
    sandbox.start_daemon(3)
    gate = sandbox.create_gate("*k.cu*")
    command = f"nvcc {gate.ccbin} -arch=sm_80 -ptx k.cu"
    processes = [sandbox.start(f"archmux {command}"), *start_jobs(sandbox, ["held"])]
    gate.wait_until_held()
    wait_until(lambda: count_started_jobs(sandbox) == 1)
    sandbox.daemon.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_marked_unresponsive(sandbox))
    # A launcher that waited for its own timeout would send an Acquire with its Hello, and a Ping after that.
    sandbox.check_output("strace -o ../calls -e trace=sendto archmux true", ASAN_OPTIONS="detect_leaks=0")
    assert (sandbox.root / "calls").read_text().count("sendto(") == 1
    sandbox.daemon.process.send_signal(signal.SIGCONT)
    # The guard processes still have copies of the dropped connections.
    wait_until(lambda: sandbox.get_stats()["steps"]["declared"] == 1)
    wait_until(lambda: (len(sandbox.get_status()["requests"]), sandbox.get_status()["running"]) == (2, 2))
    gate.open()
    finish_jobs(sandbox, processes)
    actual = sandbox.read_files()
    assert actual == sandbox.run(command).files


def test_stale_unresponsive_mark_ends_when_the_daemon_answers(sandbox):
    sandbox.check_output("archmux true")
    (slots_path,) = (sandbox.root / "archmux").glob("*.slots")
    slots_path.with_suffix(".unresponsive").symlink_to("true")
    wait_until(lambda: sandbox.check_output("archmux true") == "" and not is_marked_unresponsive(sandbox))
    sandbox.assert_matches_compiler("$A nvcc -arch=sm_80 -ptx k.cu")


@pytest.mark.parametrize("recorded_slots", [1, 3, None])
def test_launchers_without_a_daemon_keep_to_its_last_budget(sandbox, recorded_slots):
    stop_daemon_after_grant(sandbox, recorded_slots) if recorded_slots else sandbox.daemon.stop()
    # With no record, the limit is the usable CPUs.
    sandbox.prefix = [] if recorded_slots else ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    expected = recorded_slots or 1
    processes = start_jobs(sandbox, range(expected))
    wait_until(lambda: count_started_jobs(sandbox) == expected)
    processes += start_jobs(sandbox, ["a", "b"])
    wait_until_blocked(processes[-1])
    finish_jobs(sandbox, processes)
    assert get_peak_concurrency(sandbox) == expected


def test_plan_without_a_daemon_waits_for_a_free_slot(sandbox):
    sandbox.start_daemon(1)
    gate = sandbox.create_gate("*k.cu*")
    command = f"nvcc {gate.ccbin} {TWO_ARCHES} -fatbin k.cu"
    compiler = sandbox.start(f"exec archmux {command}")
    gate.wait_until_held()
    sandbox.daemon.stop()
    # Gives the job a slot beside the running step, and then leaves only that slot.
    (slots_path,) = (sandbox.root / "archmux").glob("*.slots")
    slots_path.unlink()
    slots_path.symlink_to("2")
    jobs = start_jobs(sandbox, ["a"])
    wait_until(lambda: count_started_jobs(sandbox) == 1)
    slots_path.unlink()
    slots_path.symlink_to("1")
    gate.open()
    wait_until(lambda: Path(f"/proc/{compiler.pid}/task/{compiler.pid}/children").read_text() == "")
    wait_until_blocked(compiler)
    assert len(gate.wait_until_held()) == 1
    finish_jobs(sandbox, [compiler, *jobs])
    actual = sandbox.read_files()
    assert actual == sandbox.run(command).files and sandbox.read_log()[-1]["outcome"] == "expanded"


def test_nested_launcher_without_a_daemon_inherits_its_ancestors_slot(sandbox):
    stop_daemon_after_grant(sandbox, 1)
    nested = "env -u ARCHMUX_NESTED archmux echo nested"
    # The busy loop keeps the outer command's lease from expiring.
    script = f"({nested}; touch done) & until [ -e done ] || [ ! -e job ]; do :; done"
    assert sandbox.check_output(f"archmux sh -c '{script}'") == "nested\n"


def test_stopped_and_polling_holders_lose_their_slots_without_a_daemon(sandbox):
    stop_daemon_after_grant(sandbox, 2)
    processes = start_jobs(sandbox, ["stopped", "polling"])
    wait_until(lambda: count_started_jobs(sandbox) == 2)
    os.killpg(processes[0].pid, signal.SIGSTOP)
    # Each of these ends only once both have a slot.
    for name, other in ("ab", "ba"):
        script = f"touch {name}; until [ -e {other} ] || [ ! -e job ]; do :; done"
        processes.append(sandbox.start(f"archmux sh -c '{script}'"))
    assert [process.wait(TIMEOUT / 5) for process in processes[2:]] == [0, 0]
    os.killpg(processes[0].pid, signal.SIGCONT)
    finish_jobs(sandbox, processes)


def test_unusable_lease_file_does_not_fail_a_build(sandbox):
    stop_daemon_after_grant(sandbox, 1)
    (lease_path,) = (sandbox.root / "archmux").glob("*.leases")
    lease_path.unlink()
    lease_path.mkdir()
    sandbox.write("a.c", "int a;\n")
    expected, actual = sandbox.run_plain_and_archmux("$A gcc -c a.c")
    assert actual == expected and expected.status == 0


def test_polling_command_gives_its_slot_to_the_compile_that_it_waits_for(sandbox):
    sandbox.start_daemon(1)
    processes = start_jobs(sandbox, ["polling"])
    wait_until(lambda: count_started_jobs(sandbox) == 1)
    assert sandbox.start("archmux touch go").wait(TIMEOUT / 5) == 0
    finish_jobs(sandbox, processes)


def test_stopped_tool_does_not_block_an_identical_step(sandbox):
    sandbox.start_daemon(4)
    gate = sandbox.create_gate(
        prelude=f"mkdir {sandbox.root}/first 2>/dev/null && echo $$ >../pid && kill -STOP $$"
    )
    gate.open()
    command = f"nvcc {gate.ccbin} -arch=sm_80 -c k.cu"
    first = sandbox.start(f"archmux {command}")
    wait_until((sandbox.root / "pid").exists)
    second = sandbox.start(f"archmux {command} -o second.o")
    try:
        assert second.wait(TIMEOUT / 5) == 0
    finally:
        os.kill(int((sandbox.root / "pid").read_text()), signal.SIGCONT)
    assert first.wait(TIMEOUT) == 0
    actual = sandbox.read_files()
    assert actual["k.o"] == actual["second.o"] == sandbox.run(command).files["k.o"]


def test_launcher_that_rejoins_second_is_measured(sandbox):
    script = """import os, time
def wait_for_file(name):
    while os.path.exists("job") and not os.path.exists(name): time.sleep(0.05)
open("started.large", "w")
wait_for_file("allocate")
data = b"x" * (1200 << 20)
wait_for_file("go")
"""
    sandbox.write("large.py", script)
    processes = [*start_jobs(sandbox, ["small"]), sandbox.start("exec archmux python3 large.py")]
    wait_until(lambda: count_started_jobs(sandbox) == 2)
    processes[1].send_signal(signal.SIGSTOP)
    sandbox.start_daemon(2, "--ignore-foreign-load --memory 16G")
    # This status needs a scan of /proc after the first launcher has rejoined.
    wait_until(lambda: sandbox.get_status()["running"] == 1)
    os.killpg(processes[0].pid, signal.SIGSTOP)
    wait_until(lambda: sandbox.get_status()["running"] == 0)
    processes[1].send_signal(signal.SIGCONT)
    sandbox.write("allocate", "")
    # Each command is predicted to need 1 GiB, so only a measurement can show more.
    try:
        wait_until(lambda: sandbox.get_status()["memory_held"] > (1024 + 1200) << 20)
    finally:
        os.killpg(processes[0].pid, signal.SIGCONT)
    finish_jobs(sandbox, processes)


def test_single_clang_job_is_declared_to_the_next_daemon(sandbox):
    """clang runs it in the slot of the listing."""
    os.mkfifo(sandbox.root / "header.h")
    sandbox.write("a.c", '#include "../header.h"\n')
    compiler = sandbox.start("archmux clang-19 -c a.c", {"ARCHMUX_CACHE": "off"})
    # This blocks until the compiler reads the header.
    with open(sandbox.root / "header.h", "w") as header:
        sandbox.start_daemon()
        wait_until(lambda: sandbox.get_status()["running"] == 1)
        header.write("int a;\n")
    assert compiler.wait(TIMEOUT) == 0 and sandbox.get_stats()["reasons"] == {"one-job": 1}


def test_flood_is_served_in_full_beside_a_compile(sandbox):
    message_count = 10_000
    connections = [wire.connect(sandbox.daemon.socket) for _ in range(200)]
    sandbox.daemon.process.send_signal(signal.SIGSTOP)
    for connection in connections:
        connection.sendall(wire.encode_frame(wire.pb.ToDaemon(hits=1)) * message_count)
        connection.close()
    sandbox.daemon.process.send_signal(signal.SIGCONT)
    sandbox.check_output("archmux nvcc -arch=sm_80 -ptx k.cu")
    assert sandbox.read_log()[0]["outcome"] == "expanded"
    wait_until(lambda: sandbox.get_stats()["requests"]["cached"] == message_count * len(connections))


def test_request_is_served_before_the_backlog_of_other_connections(sandbox):
    """No slot is ever released, so the peer gets one only if it is served before the flooders."""
    flooders = [wire.Peer(wire.connect(sandbox.daemon.socket)).send_hello() for _ in range(50)]
    peer = wire.Peer(wire.connect(sandbox.daemon.socket)).send_hello()
    for each in (*flooders, peer):
        each.send(ping={})
        each.receive()
    sandbox.daemon.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{sandbox.daemon.process.pid}/stat").read_text())
    # The backlog fits one read. Its last message asks for a slot, and so does the peer's only message.
    backlog = wire.encode_frame(wire.pb.ToDaemon(ping={})) * 1300 + wire.encode_frame(
        wire.pb.ToDaemon(acquire={})
    )
    for flooder in flooders:
        flooder.connection.sendall(backlog)
    peer.send(acquire={})
    sandbox.daemon.process.send_signal(signal.SIGCONT)
    assert peer.receive().HasField("acquired")
