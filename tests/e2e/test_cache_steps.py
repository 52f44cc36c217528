"""Which steps run again after an edit, and how a whole-command hit behaves."""

import json
import os
import signal

import clang
import pytest
from edits import build, get_cache_report, assert_stored
from harness import TWO_ARCHES, FOUR_ARCHES, wait_until

SOURCE = """#include <cstdio>
__device__ int twice(int x){return 2*x;}
__global__ void k(int*p){*p=twice(111);}
template<class T> __global__ void t(T*p){
  *p=333;
}
int run(){k<<<1,1>>>(0); t<float><<<1,1>>>(0); return 555;}
"""
KERNEL_EDIT = SOURCE.replace("111", "222")
LONGER_KERNELS = (
    SOURCE.replace("111);", "222);\np[1]=1;\n")
    .replace("333;", "444;" + "\n" * 12)
    .replace("2*x;", "\n3*x;\n")
)
HOST_EDIT = SOURCE.replace("555", "666")
COMMENT_EDIT = "// A comment.\n" + SOURCE.replace("\n", " // More.\n")


def rebuild_after_edit(sandbox, command, edited, name="k.cu", prelude=""):
    sandbox.write(name, prelude + SOURCE)
    build(sandbox, command, compare=False)
    sandbox.write(name, prelude + edited)
    return build(sandbox, command)


@pytest.mark.parametrize(
    "flags, edited, expected_hits",
    [
        ("", KERNEL_EDIT, {"host-compile": 1}),
        pytest.param("", LONGER_KERNELS, {"host-compile": 1}, marks=pytest.mark.real_headers),
        ("-O3 -Xcompiler -Wall,-Wextra -rdc=true", LONGER_KERNELS, {"host-compile": 1}),
        ("-O2 -g", KERNEL_EDIT, {"host-compile": 1}),
        ("-O2 -g", LONGER_KERNELS, {}),
        ("", HOST_EDIT, {"device-assemble": 2, "bundle": 1}),
        ("", COMMENT_EDIT, {"host-compile": 1, "device-assemble": 2, "bundle": 1}),
    ],
    ids=["kernel", "lines", "lines-optimised", "kernel-debug", "lines-debug", "host", "comment"],
)
def test_nvcc_edit(sandbox, flags, edited, expected_hits):
    assert (
        rebuild_after_edit(sandbox, f"$A nvcc {TWO_ARCHES} {flags} -MD -c k.cu", edited).hits == expected_hits
    )
    assert sandbox.get_stats()["steps"]["cached"] == sum(expected_hits.values())


@pytest.mark.parametrize(
    "extra", ["int line(){return __builtin_LINE();}\n", "int f(int x){if(x)return 1;}\n"]
)
def test_host_compile_that_depends_on_line_numbers_runs_again(sandbox, extra):
    command = f"$A nvcc {TWO_ARCHES} -Xcompiler -Wall -c k.cu"
    sandbox.write("k.cu", SOURCE + extra)
    build(sandbox, command, compare=False)
    sandbox.write("k.cu", LONGER_KERNELS + extra)
    assert "host-compile" not in build(sandbox, command).hits


def test_new_arch_reuses_the_others(sandbox):
    build(sandbox, f"$A nvcc {TWO_ARCHES} -c k.cu", compare=False)
    result = build(sandbox, f"$A nvcc {FOUR_ARCHES} -c k.cu")
    assert result.hits == {"device-compile": 2, "device-assemble": 2}


HIP_HEADER = "#include <hip/hip_runtime.h>\n"


@pytest.mark.parametrize(
    "edited, expected_hits",
    [
        (LONGER_KERNELS, {"host-compile": 1}),
        (HOST_EDIT, {"device-compile": 2, "device-link": 2, "bundle": 1}),
        (COMMENT_EDIT, {"host-compile": 1, "device-compile": 2, "device-link": 2, "bundle": 1}),
    ],
    ids=["kernel", "host", "comment"],
)
def test_hip_edit(sandbox, edited, expected_hits):
    assert (
        rebuild_after_edit(sandbox, f"$A {clang.HIP} -O2 -c k.hip", edited, "k.hip", HIP_HEADER).hits
        == expected_hits
    )


@pytest.mark.parametrize(
    "extra",
    [
        'void say(){printf("a\\n"); printf("b\\n"); printf("%d c\\n", 1);}\n',
        "__global__ void loop(int*p){\n#pragma clang loop vectorize(enable)\nwhile(*p)p+=*p;}\n",
        "void warns(){int x; x==1;}\n",
    ],
    ids=["numbered-names", "back-end-warning", "front-end-warning"],
)
def test_hip_two_stage_compile_matches_the_compiler(sandbox, extra):
    prelude = HIP_HEADER + "#include <cstdio>\n" + extra
    command = f"$A {clang.HIP} -O2 -c k.hip"
    # A host job with printf is stored only from its second compile on.
    sandbox.write("k.hip", prelude + HOST_EDIT)
    build(sandbox, command)
    assert rebuild_after_edit(sandbox, command, LONGER_KERNELS, "k.hip", prelude).hits == {"host-compile": 1}


@pytest.mark.parametrize(
    "edited, expected_hits",
    [(HOST_EDIT, "device-assemble"), (LONGER_KERNELS, "host-compile")],
    ids=["host", "kernel"],
)
def test_clang_cuda_edit(sandbox, edited, expected_hits):
    assert expected_hits in rebuild_after_edit(sandbox, f"$A {clang.CUDA22} -O2 -c k.cu", edited).hits


def test_second_checkout_reuses_ptxas(sandbox):
    for name in ("one", "two"):
        sandbox.write(f"{name}/k.cu", SOURCE)
        result = build(sandbox, f"cd {name}; $A nvcc {TWO_ARCHES} -c $PWD/k.cu")
    assert result.hits["device-assemble"] == 2


@pytest.mark.parametrize(
    "command",
    [f"nvcc {TWO_ARCHES} -MD -c k.cu", f"{clang.BARE_HIP} -x hip -MD -c k.cu", "g++ -x c++ -MD -c k.cu"],
)
def test_hit_starts_no_process_and_waits_for_no_daemon(sandbox, command):
    sandbox.write("k.cu", "#warning loud\nint v(){return 1;}\n")
    miss = sandbox.run(f"archmux {command}")
    sandbox.check_output("rm k.o k.d")
    os.kill(sandbox.daemon.process.pid, signal.SIGSTOP)
    try:
        hit = sandbox.run(
            f"strace -o ../calls -e trace=%process,poll,recvfrom archmux {command}",
            ASAN_OPTIONS="detect_leaks=0",
        )
    finally:
        os.kill(sandbox.daemon.process.pid, signal.SIGCONT)
    assert hit == miss and b"loud" in hit.stderr
    assert [line.split("(")[0] for line in (sandbox.root / "calls").read_text().splitlines()[:-1]] == [
        "execve",
        "exit_group",
    ]
    assert sandbox.get_stats()["requests"]["cached"] == 1


def test_hits_with_no_daemon_are_counted_later(sandbox):
    sandbox.check_output(f"archmux nvcc {TWO_ARCHES} -c k.cu")
    sandbox.daemon.stop()
    sandbox.check_output(f"archmux nvcc {TWO_ARCHES} -c k.cu && archmux nvcc {TWO_ARCHES} -c k.cu")
    sandbox.start_daemon()
    assert [sandbox.get_stats()["requests"]["cached"] for _ in range(2)] == [2, 2]


def test_unrelated_variables_do_not_prevent_a_hit(sandbox):
    assert_stored(sandbox, f"$A nvcc {TWO_ARCHES} -c k.cu", PATH=f"{sandbox.root}:{sandbox.env['PATH']}")
    (sandbox.root / "other").mkdir()
    assert build(
        sandbox,
        f"$A nvcc {TWO_ARCHES} -c k.cu",
        TMPDIR=f"{sandbox.root}/other",
        TERM="dumb",
        MAKEFLAGS="-j3",
        OTHER="1",
    ).hit


@pytest.mark.parametrize(
    "setup",
    ["umask 077", "touch k.o k.d; chmod 640 k.o k.d", "touch k.o; ln k.o other", "ln -s elsewhere k.d"],
)
@pytest.mark.parametrize("command", ["nvcc -arch=sm_80", "g++ -x c++"])
def test_hit_treats_old_outputs_as_the_compiler_does(sandbox, command, setup):
    sandbox.write("k.cu", "int v(){return 1;}\n")
    assert_stored(sandbox, f"$A {command} -MD -c k.cu")
    build(sandbox, f"{setup}; $A {command} -MD -c k.cu")


def test_failure_is_not_cached(sandbox):
    sandbox.write("k.cu", '__global__ void k(){asm("bogus;");}\n')
    for _ in range(2):
        result = build(sandbox, "$A nvcc -arch=sm_80 -c k.cu", status=255)
        assert result.misses["device-assemble"] == 1 and not result.hit


def test_concurrent_identical_steps_run_once(sandbox):
    sandbox.start_daemon(4)
    sandbox.write("k.cu", SOURCE)
    sandbox.check_output(
        f"for i in 1 2 3; do archmux nvcc {TWO_ARCHES} -c k.cu -o $i.o & done; wait; nvcc {TWO_ARCHES} -c k.cu"
    )
    kinds = get_cache_report(sandbox)["kinds"]
    assert [
        (kinds[kind]["misses"], kinds[kind]["hits"]) for kind in ("device-compile", "device-assemble")
    ] == [(2, 4)] * 2
    files = sandbox.read_files()
    assert all(files[f"{i}.o"] == files["k.o"] for i in (1, 2, 3))


def test_stopped_compile_does_not_block_an_identical_one(sandbox):
    sandbox.start_daemon(4)
    gate = sandbox.create_gate()
    command = f"archmux nvcc {gate.ccbin} -arch=sm_80 -c k.cu"
    first = sandbox.start(command, start_new_session=True)
    gate.wait_until_held()
    second = sandbox.start(command)
    wait_until(lambda: "identical-step" in sandbox.get_wait_reasons())
    os.killpg(first.pid, signal.SIGSTOP)
    gate.wait_until_held(2)
    gate.open()
    assert sandbox.wait_for_result(second).status == 0
    os.killpg(first.pid, signal.SIGCONT)
    assert sandbox.wait_for_result(first).status == 0


def get_why_report(sandbox, subject, **env):
    return json.loads(sandbox.check_output(f"archmuxctl why --json {subject}", **env))


def test_why_explains_misses(sandbox):
    command = f"nvcc {TWO_ARCHES} -Ia -Ib -c k.cu"
    assert "knows no earlier" in sandbox.check_output(f"archmuxctl why -- {command}")
    sandbox.write("k.cu", "#ifndef __CUDA_ARCH__\n#include <v.h>\n#endif\n" + SOURCE)
    sandbox.write("b/v.h", "int v();\n")
    sandbox.check_output(f"mkdir a; archmux {command}")
    assert get_why_report(sandbox, "k.cu")["cached"]
    assert get_why_report(sandbox, f"-- {command} -O3")["changes"] == ["the command has gained -O3"]
    assert get_why_report(sandbox, f"-- {command}", NVCC_APPEND_FLAGS="-g")["changes"] == [
        "the variable NVCC_APPEND_FLAGS has changed"
    ]

    sandbox.write("a/v.h", "int w();\n")
    report = json.loads(sandbox.check_output("cd b; archmuxctl why --json ../k.cu"))
    assert (report["cached"], report["changes"]) == (False, ["a/v.h has appeared"])
    next_actions = {step["step"]: step["next"] for step in report["steps"] if step["kind"] != "preprocess"}
    assert next_actions["cudafe++"] == next_actions["ptxas sm_80"] == "depends"
    sandbox.check_output(f"archmux {command}")
    text = sandbox.check_output("archmuxctl why k.cu")
    assert "because a/v.h has appeared" in text and "cached: cicc sm_80, ptxas sm_80" in text


@pytest.mark.parametrize(
    "args, message",
    [
        ("", b"either a source"),
        ("k.cu -- nvcc", b"either a source"),
        ("$'\\e[2J.cu'", b"no compile of \\x1b[2J.cu"),
    ],
)
def test_why_rejects_invalid_arguments(sandbox, args, message):
    result = sandbox.run(f"archmuxctl why {args}")
    assert result.status == 1 and message in result.stderr


def test_verify_checks_a_hit(sandbox):
    # A wrapper that is not repeatable in a way that no trace shows.
    ccbin = sandbox.write_host_compiler("*", 'set -- "$@" -DV=$(umask)')
    sandbox.write("k.cu", "int v(){return V;}\n")
    command = f"archmux nvcc {ccbin} -arch=sm_80 -c k.cu"
    sandbox.check_output(f"umask 022; {command}; ARCHMUX_VERIFY=1 {command}")
    assert (sandbox.read_log()[-1]["outcome"], sandbox.read_log()[-1]["verify"]) == ("cached", "same")
    result = sandbox.run(f"rm k.o; umask 002; {command}", ARCHMUX_VERIFY="1")
    assert (
        result.status == 1
        and b"the cached compile differs" in result.stderr
        and "k.o.archmux-cached" in result.files
    )
