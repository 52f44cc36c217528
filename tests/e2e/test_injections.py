"""archmux's preloaded libraries and malloc settings fail no command, and reach no other program."""

import os
import signal

import pytest
from harness import IS_SANITIZED, TIMEOUT, wait_until

EACH_CACHE = pytest.mark.parametrize("cache", ["on", "off"])


@pytest.mark.parametrize("command", ["gcc -c a.c", "gcc -shared a.o", "nvcc -arch=sm_80 -c k.cu"])
def test_fakeroot(sandbox, command):
    sandbox.write("a.c", "int a;\n")
    expected, actual = sandbox.run_plain_and_archmux(
        f"gcc -c a.c; for run in 1 2; do rm -f out; fakeroot $A {command} -o out; done"
    )
    assert actual == expected and expected.status == 0
    assert "uncached" not in sandbox.read_log()[0] and sandbox.read_log()[1]["outcome"] == "cached"


@EACH_CACHE
def test_failure_is_not_repeated_after_a_pipe_was_read(sandbox, cache):
    sandbox.write("a.c", '#include "/dev/stdin"\n')
    expected, actual = sandbox.run_plain_and_archmux(
        "echo 'int a=;' | fakeroot $A gcc -c a.c", ARCHMUX_CACHE=cache
    )
    assert actual == expected and expected.status == 1


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitized launcher reserves terabytes of address space")
def test_address_space_limit_that_only_the_plain_compiler_fits(sandbox):
    sandbox.write("a.c", "int a;\n")
    can_compile = lambda kibibytes: sandbox.run(f"ulimit -v {kibibytes}; gcc -c a.c").status == 0
    limit = next(filter(can_compile, range(20_000, 400_000, 4000)))
    for extra in range(500, 20_000, 3000):
        expected, actual = sandbox.run_plain_and_archmux(
            f"rm -rf a.o $XDG_CACHE_HOME; ulimit -v {limit + extra}; $A gcc -c a.c"
        )
        assert actual == expected and expected.status == 0
    assert "system-error" in [line.get("uncached") for line in sandbox.read_log()]


@EACH_CACHE
@pytest.mark.parametrize("compiler", ["gcc -Btools/ -x c", "nvcc -arch=sm_80 -Xcompiler -Btools/"])
def test_tool_that_crashes_only_with_the_injections(sandbox, cache, compiler):
    sandbox.write("k.cu", "int k;\n")
    sandbox.write(
        "tools/as", '#!/bin/sh\n[ -z "$LD_PRELOAD$GLIBC_TUNABLES" ] || kill -SEGV $$\nexec as "$@"\n', 0o755
    )
    expected, actual = sandbox.run_plain_and_archmux(f"$A {compiler} -c k.cu", ARCHMUX_CACHE=cache)
    assert actual == expected and expected.status == 0


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs the 32-bit C library")
@EACH_CACHE
@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -Btools/ -x c",
        "nvcc -arch=sm_80 -Xcompiler -Btools/",
        "clang-19 -fno-integrated-as -Btools/ -x c",
    ],
)
def test_tool_for_another_cpu_runs_once_and_silently(sandbox, cache, compiler):
    start = (
        '".globl _start\\n_start: mov %esp,%eax\\n and $-16,%esp\\n sub $12,%esp\\n push %eax\\n call run"'
    )
    run = 'void run(char** stack) { stack[1] = "../count"; execv(stack[1], stack + 1); }'
    sandbox.write("as.c", f"int execv(const char*, char**);\n{run}\nasm({start});\n")
    sandbox.check_output(
        "mkdir tools; gcc -m32 -fno-pie -no-pie -nostdlib as.c /usr/lib32/libc.so.6 -o tools/as"
    )
    sandbox.write("../count", '#!/bin/sh\necho >>calls\nexec as "$@"\n', 0o755)
    sandbox.write("k.cu", "int k;\n")
    expected, actual = sandbox.run_plain_and_archmux(
        f"$A {compiler} -c k.cu", ARCHMUX_CACHE=cache, ARCHMUX_DISABLE="early-host"
    )
    assert (actual.status, actual.stderr, actual.files["k.o"]) == (0, b"", expected.files["k.o"])
    assert compiler.startswith("nvcc") or actual.files["calls"] == expected.files["calls"]


@EACH_CACHE
@pytest.mark.parametrize("start", ["setsid", ""], ids=["new-session", "same-session"])
def test_detached_server_of_a_wrapper_inherits_no_injection(sandbox, cache, start):
    wait = "until [ -e ../ended ]; do sleep 0.02; done"
    sandbox.write(
        "../server",
        f"#!/bin/sh\n{wait}\nenv >../variables\ngrep RssShmem /proc/$$/status >../memory\n",
        0o755,
    )
    ccbin = sandbox.write_host_compiler("*k.cu*", f"{start} ../server </dev/null >/dev/null 2>&1 &")
    sandbox.check_output(
        f"archmux nvcc {ccbin} -arch=sm_80 -ptx k.cu", ARCHMUX_CACHE=cache, GLIBC_TUNABLES="own"
    )
    (sandbox.root / "ended").touch()
    wait_until(lambda: sandbox.list_processes() == [])
    variables = dict(
        line.split("=", 1) for line in (sandbox.root / "variables").read_text().splitlines() if "=" in line
    )
    assert (variables["GLIBC_TUNABLES"], variables["TMPDIR"]) == ("own", str(sandbox.temp))
    assert [
        name for name in variables if name.startswith(("LD_PRELOAD", "ARCHMUX_TRACE", "ARCHMUX_INJ"))
    ] == []
    assert int((sandbox.root / "memory").read_text().split()[1]) <= 16


CLEANUP = "sleep 1; echo signalled >>../cleaned; exit 7"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_other_command_handles_a_signal_itself(sandbox, send):
    sandbox.write(
        "job", f"#!/bin/bash\ntrap '{CLEANUP}' TERM\ntouch ready\nwhile :; do sleep 0.02; done\n", 0o755
    )
    process = sandbox.start("exec archmux ./job", start_new_session=True)
    wait_until((sandbox.work / "ready").exists)
    send(process.pid, signal.SIGTERM)
    assert process.wait(TIMEOUT) == 7 and (sandbox.root / "cleaned").read_text() == "signalled\n"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_step_finishes_its_cleanup(sandbox, send):
    # After a signal to the process group, archmux cannot tell which processes had a handler.
    ignore_signal = 'trap "" TERM; ' if send is os.kill else ""
    gate = sandbox.create_gate(prelude=f"trap '{ignore_signal}{CLEANUP}' TERM")
    process = sandbox.start(f"exec archmux nvcc {gate.ccbin} -arch=sm_80 -c k.cu", start_new_session=True)
    gate.wait_until_held()
    send(process.pid, signal.SIGTERM)
    assert (
        process.wait(TIMEOUT) == -signal.SIGTERM and (sandbox.root / "cleaned").read_text() == "signalled\n"
    )
    assert sandbox.list_processes() == [] and sandbox.list_temporary_files() == []
