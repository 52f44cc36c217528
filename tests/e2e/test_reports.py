"""archmuxctl's top, trace, slow and doctor."""

import json
import os
import pty
import shutil

import pytest
from harness import TWO_ARCHES, FOUR_ARCHES

ESCAPE_NAME = "k\x1b[31m<b>.cu"
# A host compiler that takes more CPU time.
BUSY_LOOP = "for ((i = 0; i < 900000; i++)); do :; done"


def get_report(sandbox, arguments, **env):
    return json.loads(sandbox.run(f"archmuxctl {arguments} --json", **env).stdout)


def run_ninja(sandbox, *commands, options=""):
    rules = "".join(f"build {n}: run\n  line = {command}\n" for n, command in enumerate(commands))
    sandbox.write("build.ninja", "rule run\n  command = archmux $line\n" + rules)
    sandbox.check_output(f"ninja {options}")


def test_top_is_plain_when_piped_and_live_on_a_terminal(sandbox):
    sandbox.write(ESCAPE_NAME, "")
    gate = sandbox.create_gate("*.cu*")
    process = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k?[31m*.cu")
    gate.wait_until_held(2)
    piped = sandbox.check_output("archmuxctl top")
    master, slave = pty.openpty()
    top = sandbox.start("exec archmuxctl top", stdout=slave)
    screen = b""
    while screen.count(b"\x1b[H") < 3:
        screen += os.read(master, 4096)
    top.terminate()
    gate.open()
    assert sandbox.wait_for_result(process).status == 0 and top.wait() != 0
    assert (
        "2 of 2 slots" in piped and r"k\x1b[31m<b>.cu" in piped and "1 slot" in piped and "\x1b" not in piped
    )
    assert b"2 of 2 slots" in screen and b"\x1b[31m" not in screen


def test_trace_has_each_step_in_its_slot(sandbox):
    sandbox.write(ESCAPE_NAME, "int v;\n")
    sandbox.write('q"\\.c', "int v;\n")
    assert b"no record of that build" in sandbox.run("archmuxctl trace").stderr
    run_ninja(sandbox, f"nvcc {TWO_ARCHES} -c k.cu", f"nvcc {TWO_ARCHES} -c k?[31m*.cu", "gcc -c q*.c")
    sandbox.check_output("archmuxctl trace -o trace.json")
    steps = [
        event
        for event in json.loads((sandbox.work / "trace.json").read_text())["traceEvents"]
        if event["ph"] == "X"
    ]
    names = [step["name"] for step in steps]
    assert {"cicc sm_86 k.cu", r"ptxas sm_80 k\x1b[31m<b>.cu", 'gcc q"\\.c'} <= set(names)
    assert (
        len([step for step in steps if step["cat"] not in ("listing", "whole-command")])
        == sandbox.get_stats()["steps"]["run"] + sandbox.get_stats()["steps"]["cached"]
    )
    assert {step["tid"] for step in steps} == {1, 2}
    for slot in (1, 2):
        slot_steps = [step for step in steps if step["tid"] == slot]
        assert all(
            one["ts"] + one["dur"] <= following["ts"] for one, following in zip(slot_steps, slot_steps[1:])
        )
    assert "\x1b" not in sandbox.check_output("archmuxctl slow")


def test_slow_finds_the_file_and_its_critical_path(sandbox):
    sandbox.write("heavy.cu", "int v(){return 1;}\n")
    ccbin = sandbox.write_host_compiler("*heavy*cudafe1.cpp*", f"{BUSY_LOOP}; {BUSY_LOOP}")
    run_ninja(sandbox, f"nvcc {ccbin} {TWO_ARCHES} -c k.cu", f"nvcc {ccbin} {TWO_ARCHES} -c heavy.cu")
    sandbox.start_daemon()
    slow = get_report(sandbox, "slow")
    assert [file["name"] for file in slow["files"]] == [f"{sandbox.work}/heavy.cu", f"{sandbox.work}/k.cu"]
    assert {arch["name"] for arch in slow["arches"]} == {"host", "sm_80", "sm_86"}
    assert (
        slow["longest_steps"][0]["kind"] == "early-host"
        and slow["largest_steps"][0]["peak_memory"] > 20 << 20
    )
    assert [step["kind"] for step in slow["critical_path"]][-3:] == ["device-compile", "early-host", "bind"]
    assert "in heavy.cu" in sandbox.check_output("archmuxctl slow")

    run_ninja(sandbox, f"nvcc {ccbin} {TWO_ARCHES} -c k.cu", options="-t clean")
    sandbox.check_output("archmuxctl cache --clear; ninja")
    assert [
        get_report(sandbox, f"slow {scope}")["commands"] for scope in ("", "--build 2", "--build 3", "--all")
    ] == [1, 2, 0, 2]


@pytest.mark.parametrize("changed", [True, False])
def test_slow_reports_whether_the_toolchain_changed(sandbox, changed):
    sandbox.write("k.cu", "int v(){return 1;}\n")
    action = f"if [ -e slow ]; then {BUSY_LOOP}; fi"
    command = f"nvcc {sandbox.write_host_compiler('*cudafe1.cpp*', action)} -arch=sm_80 -c k.cu"
    run_ninja(sandbox, command)
    sandbox.write("slow", "")
    if changed:
        sandbox.write_host_compiler("*cudafe1.cpp*", action + "; :")
    run_ninja(sandbox, command)
    slower = [step for step in get_report(sandbox, "slow")["slower_steps"] if step["kind"] == "early-host"]
    assert [step["toolchain_changed"] for step in slower] == [changed]


def test_slow_gives_a_gencode_that_compiles_equal_ptx_once(sandbox):
    sandbox.write("k.cu", "__global__ void k(int*p){\n#if __CUDA_ARCH__ >= 800\n*p=1;\n#endif\n}\n")
    run_ninja(sandbox, f"nvcc {FOUR_ARCHES} -c k.cu")
    [group] = get_report(sandbox, "slow")["same_ptx"]
    assert group["arches"] == ["sm_80", "sm_86", "sm_89"]
    steps = sandbox.get_plan(f"nvcc {group['gencode']} -c k.cu")["steps"]
    assert [step["tool"] for step in steps].count("cicc") == 1
    assert [step["arch"] for step in steps if step["tool"] == "ptxas"] == group["arches"]


def get_doctor_warnings(sandbox, prefix="", **env):
    findings = json.loads(sandbox.run(f"{prefix}archmuxctl doctor --json", **env).stdout)["findings"]
    bad = [
        finding for finding in findings if finding["level"] != "ok" and "its disk" not in finding["message"]
    ]
    assert all(finding["remedy"] for finding in bad)
    return " ".join(f"{finding['check']}: {finding['message']} {finding['remedy']}" for finding in bad)


def test_doctor_has_no_warning_for_a_correct_setup(sandbox):
    assert get_doctor_warnings(sandbox) == ""
    text = sandbox.check_output("archmuxctl doctor")
    assert all(
        word in text
        for word in (str(sandbox.daemon.socket), "2 slots", sandbox.nvcc, "clang version 19", "hipcc")
    )
    sandbox.write("Makefile", "all:\n\t@archmuxctl doctor\n")
    assert "ok       jobserver  3,4" in sandbox.check_output("make -j2")


@pytest.mark.parametrize(
    "env, warning",
    [
        ({"ARCHMUX_SOCKET": "gone"}, "socket: no daemon at gone"),
        ({"ARCHMUX_CACHE_DIR": "/proc/cache"}, "cache: the cache is off"),
        ({"ARCHMUX_DISABLE": "1"}, "archmux is disabled"),
        ({"MAKEFLAGS": "-j2 --jobserver-auth=fifo:gone"}, "jobserver: fifo:gone cannot be reached"),
        ({"MAX_JOBS": "1"}, "MAX_JOBS is 1, which leaves 1 of 2 slots idle"),
    ],
)
def test_doctor_on_the_environment(sandbox, env, warning):
    assert warning in get_doctor_warnings(sandbox, **env)


def test_doctor_on_the_last_build_the_config_and_the_compilers(sandbox):
    run_ninja(sandbox, "true", options="-j1")
    assert "the -j of your last build is 1" in get_doctor_warnings(sandbox)
    sandbox.write("../home-config/archmux/archmuxd.toml", "job = 1\n")
    assert "did you mean 'jobs'" in get_doctor_warnings(sandbox, ARCHMUX_SOCKET="")
    assert sandbox.run("archmuxctl doctor", ARCHMUX_SOCKET="").status == 1

    # No distribution has an assertions build, so this one only prints such a build's version text.
    sandbox.write(
        "tools/clang++-77",
        "#!/bin/sh\necho 'clang version 77.0.0'\necho 'Build config: +unoptimized, +assertions'\n",
        0o755,
    )
    (sandbox.work / "tools/g++").symlink_to(shutil.which("ccache"))
    found = get_doctor_warnings(sandbox, "PATH=$PWD/tools:$PATH ")
    assert "clang++-77 is a debug or assertions build" in found and "tools/g++: g++" in found


def test_slow_distinguishes_outputs(sandbox):
    sandbox.write("größe.c", "int main(){}\n")
    run_ninja(sandbox, "gcc -c größe.c -o a.o", "gcc -c größe.c -o b.o")
    run_ninja(sandbox, "gcc a.o -o one", "gcc b.o -o two")
    slow = get_report(sandbox, "slow --all")
    assert slow["commands"] == 4
    assert {file["name"] for file in slow["files"]} == {
        f"{sandbox.work}/{name}" for name in ("größe.c", "one", "two")
    }
