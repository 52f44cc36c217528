"""Signals, process termination and the slot budget."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from harness import BIN, TWO_ARCHES, TIMEOUT, wait_until

IGNORE_SIGNALS = "trap '' INT TERM HUP"


def is_runnable(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "R"
    except OSError:
        return False


def start_gated_compile(sandbox, gate, flags=""):
    process = sandbox.start(
        f"exec archmux nvcc {gate.ccbin} {TWO_ARCHES} {flags} -c k.cu", start_new_session=True
    )
    gate.wait_until_held()
    return process


@pytest.mark.parametrize(
    "send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGHUP)]
)
@pytest.mark.parametrize("flags", ["", "-v"], ids=["split", "unsplit"])
def test_signal_ends_every_step(sandbox, send, number, flags):
    process = start_gated_compile(sandbox, sandbox.create_gate(prelude=IGNORE_SIGNALS), flags)
    send(process.pid, number)
    assert process.wait(TIMEOUT) == -number
    assert sandbox.list_processes() == [] and sorted(sandbox.read_files()) == ["k.cu"]
    assert flags or sandbox.list_temporary_files() == []
    assert sandbox.get_status()["running"] == 0


def test_steps_get_the_launchers_signal(sandbox):
    process = start_gated_compile(sandbox, sandbox.create_gate(prelude="trap 'echo HUP >../got; exit' HUP"))
    process.send_signal(signal.SIGHUP)
    process.wait(TIMEOUT)
    assert (sandbox.root / "got").read_text() == "HUP\n"


def test_ignored_signal_stays_ignored(sandbox):
    gate = sandbox.create_gate()
    process = sandbox.start(
        f"exec nohup archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu", start_new_session=True
    )
    gate.wait_until_held()
    os.killpg(process.pid, signal.SIGHUP)
    gate.open()
    assert sandbox.wait_for_result(process).status == 0


def test_stopped_and_continued_compile_finishes(sandbox):
    gate = sandbox.create_gate()
    process = start_gated_compile(sandbox, gate)
    os.killpg(process.pid, signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    # The child of a fork that is in progress gets the SIGSTOP, but may miss the SIGCONT.
    wait_until(lambda: not any(map(is_runnable, sandbox.list_processes())))
    os.killpg(process.pid, signal.SIGCONT)
    gate.open()
    assert sandbox.wait_for_result(process).status == 0 and sandbox.get_stats()["early_host"]["bound"] == 1


def test_killed_launcher_leaves_no_process_and_its_scratch_directory_is_removed(sandbox):
    process = start_gated_compile(sandbox, sandbox.create_gate(prelude=IGNORE_SIGNALS))
    process.kill()
    wait_until(lambda: sandbox.list_processes() == [])
    assert len(sandbox.list_temporary_files()) == 1 and "k.o" not in sandbox.read_files()
    sandbox.check_output("archmux nvcc -arch=sm_80 -ptx k.cu")
    assert sandbox.list_temporary_files() == [] and sandbox.get_stats()["requests"]["abandoned"] == 1


def test_scratch_directory_in_use_is_not_removed(sandbox):
    gate = sandbox.create_gate()
    process = start_gated_compile(sandbox, gate)
    sandbox.check_output("archmux nvcc -arch=sm_80 -ptx k.cu")
    gate.open()
    assert sandbox.wait_for_result(process).status == 0


def test_interrupted_step_leaves_no_half_written_output(sandbox):
    process = start_gated_compile(
        sandbox, sandbox.create_gate(prelude='echo half >"${@: -1}"'), "-Xcompiler -fstack-usage"
    )
    assert "k.o" in sandbox.read_files()
    process.terminate()
    assert "k.o" not in sandbox.wait_for_result(process).files


def test_failure_cancels_later_steps(sandbox):
    sandbox.write("k.cu", "#if __CUDA_ARCH__ == 800\nint x = y;\n#endif\n")
    sandbox.start_daemon(4)
    assert sandbox.run(f"archmux nvcc {sandbox.create_gate().ccbin} {TWO_ARCHES} -c k.cu").status == 1
    assert sandbox.list_processes() == []


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_compile_finishes_without_its_daemon(sandbox, number):
    sandbox.write("k.cu", "__global__ void k(){int unused;}\n")
    gate = sandbox.create_gate("*k.cu*")
    process = start_gated_compile(sandbox, gate)
    sandbox.daemon.process.send_signal(number)
    gate.open()
    actual = sandbox.wait_for_result(process)
    sandbox.daemon.process.kill()
    sandbox.daemon.process.wait()
    sandbox.start_daemon()
    assert actual == sandbox.run(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu", ARCHMUX_CACHE="off")
    assert b"reported for sm_80, sm_86" in actual.stderr and sandbox.read_log()[0]["outcome"] == "expanded"
    assert actual.files == sandbox.run(f"nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu").files


def test_no_daemon_means_the_plain_compiler(sandbox):
    sandbox.daemon.stop()
    expected, actual = sandbox.run_plain_and_archmux(f"$A nvcc {TWO_ARCHES} -c k.cu")
    assert actual == expected and [line["reason"] for line in sandbox.read_log()] == ["no-daemon"]


def test_other_commands_keep_their_streams_descriptors_and_status(sandbox):
    script = "echo in | $A sh -c 'cat; echo err >&2; echo seven >&7; exit 3' 7>seven"
    assert sandbox.assert_matches_compiler(script, "other-compiler", 3).files["seven"][2] == b"seven\n"
    assert sandbox.run("exec archmux sh -c 'kill -USR2 $$'").status == -signal.SIGUSR2


def test_other_commands_wait_for_a_slot(sandbox):
    sandbox.write("c.cpp", "int c;\n")
    gate = sandbox.create_gate("*c.cpp*")
    processes = [sandbox.start(f"archmux {gate.ccbin.split()[1]} -c c.cpp -o {n}.o") for n in range(5)]
    wait_until(lambda: sandbox.get_status()["queue_depth"] == 3)
    assert len(gate.wait_until_held(2)) == 2
    gate.open()
    assert [process.wait(TIMEOUT) for process in processes] == [0] * 5


def test_symlink_named_like_the_compiler(sandbox):
    symlinks = sandbox.root / "symlinks"
    symlinks.mkdir()
    for name in ["nvcc", "gcc"]:
        (symlinks / name).symlink_to(BIN / "archmux")
    expected = sandbox.run(f"nvcc {TWO_ARCHES} -c k.cu")
    # With one slot, a nested launcher that asked for its own would wait for ever.
    sandbox.start_daemon(1)
    for command in ["nvcc", "archmux nvcc", f"{symlinks}/nvcc", f"archmux {symlinks}/nvcc"]:
        assert sandbox.run(f"rm k.o; PATH={symlinks}:$PATH; {command} {TWO_ARCHES} -c k.cu") == expected
        sandbox.check_output("archmuxctl cache --clear")
    assert [line["outcome"] for line in sandbox.read_log()] == ["expanded"] * 4
    assert sandbox.run(f"PATH={symlinks}; nvcc -c k.cu").status == 127


def test_containers_with_equal_process_ids_share_a_temporary_directory(sandbox):
    isolate = f"{shutil.which('unshare')} --user --map-root-user --pid --fork --mount-proc"
    gate = sandbox.create_gate()
    processes = []
    for value in range(2):
        sandbox.write(f"{value}/k.cu", f"__global__ void k(int*p){{*p={value};}}\n")
        processes.append(
            sandbox.start(f"cd {value}; {isolate} archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu")
        )
    gate.wait_until_held(2)
    gate.open()
    assert [process.wait(TIMEOUT) for process in processes] == [0, 0]
    assert (
        sandbox.read_files()
        == sandbox.run(f"for v in 0 1; do (cd $v; nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu); done").files
    )
    assert sandbox.get_stats()["requests"]["expanded"] == 2
