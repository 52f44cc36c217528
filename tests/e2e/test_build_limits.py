"""Real build tools, with the compiler's processes counted from outside."""

import os
import signal
import subprocess

import pytest
from harness import BIN, FOUR_ARCHES, TIMEOUT, TOOLCHAINS, TWO_ARCHES, variant, wait_until

NEW_TOOLS = TOOLCHAINS / "build-tools/bin"
OLD_MAKE, NEW_MAKE, OLD_NINJA, NEW_NINJA = (
    "/usr/bin/make",
    f"{NEW_TOOLS}/make",
    "/usr/bin/ninja",
    f"{NEW_TOOLS}/ninja",
)


def write_builds(sandbox, files=2, flags=FOUR_ARCHES, prefix=""):
    objects = [f"{n}.o" for n in range(files)]
    command = f"archmux nvcc {flags} -c k.cu -o"
    sandbox.write("Makefile", f".PHONY: all\nall: {' '.join(objects)}\n%.o:\n\t{prefix}{command} $(P)$@\n")
    sandbox.write(
        "build.ninja", f"rule cc\n command = {command} $out\n" + "".join(f"build {o}: cc\n" for o in objects)
    )


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize(
    "tool, prefix", [(OLD_MAKE, ""), (OLD_MAKE, "+"), (NEW_MAKE, ""), (OLD_NINJA, ""), (NEW_NINJA, "")]
)
def test_concurrency_equals_the_builds_job_limit(sandbox, tool, prefix, jobs):
    sandbox.start_daemon(8)
    write_builds(sandbox, prefix=prefix)
    assert sandbox.measure_peaks(f"{tool} -j{jobs}")[0] == jobs
    assert sandbox.get_stats()["requests"]["expanded"] == 2


@pytest.mark.parametrize("make", [OLD_MAKE, NEW_MAKE])
def test_makes_other_jobs_keep_their_tokens(sandbox, make):
    sandbox.start_daemon(8)
    write_builds(sandbox, files=1)
    hold = "hold:\n\tuntil [ -e 0.o ]; do sleep 0.05; done\n"
    sandbox.write("Makefile", (sandbox.work / "Makefile").read_text() + hold)
    assert sandbox.measure_peaks(f"{make} -j3 hold all")[0] == 2


def test_recursive_makes_share_the_job_limit(sandbox):
    sandbox.start_daemon(8)
    write_builds(sandbox, files=1)
    sandbox.write("top.mk", "all: a b\na b:\n\t$(MAKE) P=$@\n")
    assert sandbox.measure_peaks(f"{OLD_MAKE} -j3 -f top.mk")[0] == 3


@pytest.mark.parametrize(
    "ninja, limit", [(NEW_NINJA, 2), (OLD_NINJA, 2), (f"{NEW_NINJA} -j3 2>/dev/null", 3)]
)
def test_ninja_under_make(sandbox, ninja, limit):
    sandbox.start_daemon(8)
    write_builds(sandbox)
    sandbox.write("top.mk", f"all:\n\t{ninja}\n")
    assert sandbox.measure_peaks(f"{NEW_MAKE} -j2 -f top.mk")[0] == limit


@pytest.mark.parametrize("tool", [OLD_MAKE, OLD_NINJA, "archmux nvcc " + FOUR_ARCHES + " -c k.cu #"])
def test_one_file_with_no_j_uses_every_slot(sandbox, tool):
    sandbox.start_daemon(3)
    write_builds(sandbox, files=1)
    assert sandbox.measure_peaks(tool)[0] == 3


def test_threads_option_raises_the_job_limit(sandbox):
    sandbox.start_daemon(8)
    write_builds(sandbox, files=1, flags=f"{FOUR_ARCHES} -t3")
    assert sandbox.measure_peaks(f"{OLD_MAKE} -j1")[0] == 3


@pytest.mark.parametrize("flags", ["-t4", variant("-t0 -arch=all"), "--threads 4 -v"])
def test_threads_option_cannot_exceed_the_host_budget(sandbox, flags):
    write_builds(
        sandbox, flags=flags if "all" in flags else f"{FOUR_ARCHES} {flags}", files=1 if "all" in flags else 2
    )
    assert sandbox.measure_peaks(f"{OLD_MAKE} -j8 P=a 2>&1 & {NEW_MAKE} -j8 P=b 2>&1 && wait $!")[0] == 2
    assert sandbox.get_status()["peak_running"] == 2


def test_split_compile_holds_its_threads_slots(sandbox):
    sandbox.start_daemon(3)
    assert {
        step["max_slots"]
        for step in sandbox.get_plan(f"nvcc {TWO_ARCHES} --split-compile=2 -c k.cu")["steps"]
        if step["tool"] == "cicc"
    } == {2}
    sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} --split-compile=2 -c k.cu")


def test_cpu_affinity_of_the_launcher_limits_concurrency(sandbox):
    sandbox.start_daemon(4)
    one = f"taskset -c {min(os.sched_getaffinity(0))} archmux nvcc {TWO_ARCHES} -c k.cu"
    assert sandbox.measure_peaks(f"({one} -o a.o; :) & {one} -o b.o && wait $!")[0] == 1


class Jobserver:
    """A FIFO jobserver with five distinct tokens."""

    def __init__(self, sandbox):
        os.mkfifo(sandbox.root / "tokens")
        self.end = os.open(sandbox.root / "tokens", os.O_RDWR | os.O_NONBLOCK)
        os.write(self.end, b"abcde")
        self.env = {"MAKEFLAGS": f"-j6 --jobserver-auth=fifo:{sandbox.root}/tokens"}

    def drain(self):
        try:
            return bytes(sorted(os.read(self.end, 99)))
        except BlockingIOError:
            return b""


@pytest.mark.parametrize("number", [None, signal.SIGINT, signal.SIGKILL])
def test_acquired_token_bytes_are_returned(sandbox, number):
    sandbox.start_daemon(8)
    jobserver, gate = Jobserver(sandbox), sandbox.create_gate("*k.cu*")
    process = sandbox.start(
        f"exec archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu", jobserver.env, start_new_session=True
    )
    gate.wait_until_held(3)
    remaining_tokens = jobserver.drain()
    os.killpg(process.pid, number) if number else gate.open()
    process.wait(TIMEOUT)
    wait_until(lambda: sandbox.list_processes() == [])
    assert (remaining_tokens, jobserver.drain()) == (b"cde", b"ab")


def test_step_holds_no_slot_while_it_waits_for_a_token(sandbox):
    sandbox.start_daemon(8)
    jobserver, gate = Jobserver(sandbox), sandbox.create_gate("*k.cu*")
    jobserver.drain()
    process = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu", jobserver.env)
    gate.wait_until_held(1)
    wait_until(lambda: sandbox.get_status()["running"] == 1)
    assert sandbox.get_wait_reasons() == {"build-limit", "inputs"}
    os.write(jobserver.end, b"z")
    gate.wait_until_held(2)
    gate.open()
    assert sandbox.wait_for_result(process).status == 0 and jobserver.drain() == b"z"


@pytest.mark.parametrize("make", [OLD_MAKE, NEW_MAKE])
def test_tokens_are_returned_when_steps_are_killed(sandbox, make):
    ccbin = sandbox.write_host_compiler("*__CUDA_ARCH__=860*k.cu*", "kill -KILL $$")
    write_builds(sandbox, files=5, flags=f"{ccbin} {TWO_ARCHES}", prefix="+")
    actual = sandbox.run(f"{make} -k -j4")
    assert actual.stderr.count(b"Error 137") == 5 and b"jobserver" not in actual.stderr


@pytest.mark.parametrize(
    "descriptors", ["", "3<file 4>>file", "3<>fifo 4<>fifo", "3< <(cat file) 4> >(cat >>file)"]
)
def test_stale_or_foreign_descriptors_are_not_used(sandbox, descriptors):
    sandbox.start_daemon(8)
    sandbox.write("file", "+++")
    compile = f"MAKEFLAGS='-j2 --jobserver-auth=3,4' archmux nvcc {FOUR_ARCHES} -c k.cu"
    check = "[ ! -e /dev/fd/3 ] || timeout 9 head -c3 <&3 >left"
    assert (
        sandbox.measure_peaks(f"mkfifo fifo; exec 9<>fifo {descriptors}; printf +++ >&9; {compile}; {check}")[
            0
        ]
        == 2
    )
    assert (sandbox.work / "file").read_text() == "+++" and (
        not descriptors or sandbox.read_files()["left"][2] == b"+++"
    )


def test_single_command_is_scheduled_ahead_of_a_long_build(sandbox):
    sandbox.start_daemon(1)
    sandbox.write("slow", "#!/bin/sh\necho $1 >>order; until [ -e go ]; do sleep 0.02; done\n", 0o755)
    sandbox.write("Makefile", ".PHONY: all\nall: 1.x 2.x 3.x 4.x 5.x\n%.x:\n\tarchmux ./slow build\n")
    build = sandbox.start("make -j5")
    wait_until(lambda: sandbox.get_status()["queue_depth"] == 4)
    interactive_request = sandbox.start("archmux ./slow developer")
    wait_until(lambda: sandbox.get_status()["queue_depth"] == 5)
    assert sandbox.get_wait_reasons() == {"slot"}
    sandbox.write("go", "")
    assert (build.wait(TIMEOUT), interactive_request.wait(TIMEOUT)) == (0, 0)
    assert (sandbox.work / "order").read_text().split().index("developer") <= 2


def test_foreign_load_takes_slots_until_it_ends(sandbox):
    cpus = len(os.sched_getaffinity(0))
    sandbox.start_daemon(cpus, options="")
    busy_loops = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(2 * cpus)]
    try:
        wait_until(lambda: sandbox.get_status()["foreign_load"] == cpus)
        gate = sandbox.create_gate("*k.cu*")
        process = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu")
        gate.wait_until_held(1)
        wait_until(lambda: "foreign-load" in sandbox.get_wait_reasons())
    finally:
        for busy_loop in busy_loops:
            busy_loop.kill()
            busy_loop.wait()
    gate.open()
    assert sandbox.wait_for_result(process).status == 0


def test_stopped_compile_frees_its_slots(sandbox):
    gate = sandbox.create_gate("*k.cu*")
    process = sandbox.start(f"exec archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu", start_new_session=True)
    gate.wait_until_held(2)
    os.killpg(process.pid, signal.SIGSTOP)
    sandbox.check_output("archmux nvcc -arch=sm_80 -ptx k.cu")
    status = sandbox.get_status()
    assert status["running"] == 0 and status["memory_held"] > 0 and "stopped" in sandbox.get_wait_reasons()
    os.killpg(process.pid, signal.SIGCONT)
    gate.open()
    assert sandbox.wait_for_result(process).status == 0


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("wrapper", ["ccache nvcc", "./nvcc_wrapper"])
def test_launcher_under_a_wrapper_inherits_its_slot(sandbox, wrapper, slots):
    sandbox.start_daemon(slots)
    sandbox.write("nvcc_wrapper", '#!/bin/sh\nnvcc --version >/dev/null && nvcc "$@" && true\n', 0o755)
    (sandbox.root / "symlinks").mkdir()
    for name in ["nvcc", "gcc"]:
        (sandbox.root / "symlinks" / name).symlink_to(BIN / "archmux")
    write_builds(sandbox, flags=TWO_ARCHES)
    sandbox.write(
        "Makefile", (sandbox.work / "Makefile").read_text().replace("archmux nvcc", f"archmux {wrapper}")
    )
    peak, _ = sandbox.measure_peaks(
        "PATH=../symlinks:$PATH make -j2", CCACHE_DIR=str(sandbox.root / "ccache"), CCACHE_RECACHE="1"
    )
    stats, status = sandbox.get_stats(), sandbox.get_status()
    assert (stats["requests"]["expanded"], stats["reasons"]) == (2, {"wrapped-compiler": 2})
    assert (peak, status["peak_running"], status["running"]) == (slots, slots, 0)


def test_detached_child_of_a_wrapper_waits_for_no_slot(sandbox):
    sandbox.start_daemon(1)
    sandbox.check_output("archmux sh -c 'setsid -w archmux nvcc -arch=sm_80 -ptx k.cu'")
    assert "k.ptx" in sandbox.read_files()


@pytest.mark.parametrize(
    "command",
    [
        "flock lock sh -c 'sleep 0.3; archmux true'",
        "env -i PATH=$PATH ARCHMUX_SOCKET=$ARCHMUX_SOCKET sh -c 'sleep 0.3; archmux true'",
    ],
    ids=["lock", "cleared-environment"],
)
def test_wrappers_never_wait_for_each_others_slots(sandbox, command):
    processes = [sandbox.start(f"archmux {command}") for _ in range(3)]
    assert [process.wait(TIMEOUT) for process in processes] == [0] * 3


def test_idle_command_gives_its_slot_to_the_one_that_it_waits_for(sandbox):
    sandbox.start_daemon(1)
    assert (
        sandbox.check_output(
            "(until [ -e held ]; do sleep 0.1; done; archmux echo fed) | archmux sh -c 'touch held; cat'"
        )
        == "fed\n"
    )


def test_threads_option_under_ccache_cannot_exceed_the_budget(sandbox):
    sandbox.start_daemon(1)
    assert (
        sandbox.measure_peaks(f"archmux ccache nvcc --threads 3 {FOUR_ARCHES} -c k.cu", CCACHE_DISABLE="1")[0]
        == 1
    )


def test_ninja_under_a_serial_make(sandbox):
    sandbox.start_daemon(8)
    write_builds(sandbox, files=1)
    sandbox.write("top.mk", f"all:\n\t+{OLD_NINJA}\n")
    assert sandbox.measure_peaks(f"{OLD_MAKE} -j1 -f top.mk")[0] == 1


def test_pipeline_of_launchers_on_one_slot(sandbox):
    sandbox.start_daemon(1)
    assert sandbox.check_output("archmux seq 200000 | archmux wc -l -") == "200000 -\n"
