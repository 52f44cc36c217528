"""A failing compile gives plain nvcc's message, status and files."""

import pytest
from harness import TWO_ARCHES, KERNEL


@pytest.mark.parametrize(
    "source, status, has_depfile",
    [
        pytest.param('#include "missing.h"\n', 1, False, id="preprocessor"),
        pytest.param("#if __CUDA_ARCH__ == 860\n#error late\n#endif\n", 1, False, id="second-pass"),
        pytest.param("int f(){return undefined;}\n", 2, True, id="front-end"),
        pytest.param("#if __CUDA_ARCH__ == 860\nint x = y;\n#endif\n", 1, True, id="cicc"),
        pytest.param('__global__ void k(){asm("bogus;");}\n', 255, True, id="ptxas"),
        pytest.param('void f(){asm("" :: "bogus"(1, 2));asm("":"=i"(*(int*)0));}\n', 1, True, id="host"),
    ],
)
def test_old_object_stays(sandbox, source, status, has_depfile):
    sandbox.write("k.cu", source)
    sandbox.write("k.o", "old")
    actual = sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -MD -c k.cu", status=status)
    assert actual.files["k.o"][2] == b"old" and ("k.d" in actual.files) == has_depfile


def test_failing_assembler_removes_the_old_object(sandbox):
    sandbox.write("k.cu", 'asm("bogus");\n' + KERNEL)
    sandbox.write("k.o", "old")
    expected, actual = sandbox.run_plain_and_archmux(f"$A nvcc {TWO_ARCHES} -Xcompiler -pipe -c k.cu")
    assert actual == expected and "k.o" not in actual.files and sandbox.read_log()[0]["outcome"] == "expanded"


@pytest.mark.parametrize("mode, status", [("-ptx", 1), ("-cubin", 1)])
def test_old_device_output(sandbox, mode, status):
    sandbox.write("k.cu", "__global__ void k(){undefined();}\n")
    sandbox.write("out", "old")
    sandbox.assert_matches_compiler(f"$A nvcc -arch=sm_80 {mode} k.cu -o out", status=status)


def test_missing_source(sandbox):
    assert (
        b"missing.cu"
        in sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -c missing.cu", status=1).stderr
    )


def test_inputs_after_a_failing_one_leave_nothing(sandbox):
    sandbox.write("bad.cu", '__global__ void b(){asm("bogus;");}\n')
    sandbox.write("later.cpp", "int later;\n")
    files = sandbox.assert_matches_compiler(
        f"$A nvcc {TWO_ARCHES} -MD -c k.cu bad.cu later.cpp", status=255
    ).files
    assert "k.o" in files and "later.o" not in files and "later.d" not in files


def test_failing_device_link(sandbox):
    sandbox.write("a.cu", "__device__ int f();\n__global__ void k(int*p){*p=f();}\n")
    assert (
        b"Undefined reference"
        in sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -rdc=true a.cu", status=255).stderr
    )


@pytest.mark.parametrize("compiler, status", [("no-such-nvcc", 127), ("/no/such/nvcc", 127), ("./k.cu", 126)])
def test_missing_compiler(sandbox, compiler, status):
    actual = sandbox.run(f"archmux {compiler} -c k.cu")
    assert actual.status == status and actual.stderr.count(b"\n") == 1 and compiler.encode() in actual.stderr


@pytest.mark.parametrize("name", ["ARCHMUX_DISABLE", "ARCHMUX_VERIFY", "ARCHMUX_DIAGNOSTICS"])
def test_invalid_setting_is_reported_and_fails_nothing(sandbox, name):
    actual = sandbox.run("archmux nvcc -arch=sm_80 -ptx k.cu", **{name: "bogus\x1b"})
    assert actual.status == 0 and "k.ptx" in actual.files
    assert name.encode() in actual.stderr and rb"bogus\x1b" in actual.stderr


COMPILED_WRAPPER = r"""
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(int count, char** arguments) {
  char** added = calloc(count + 2, sizeof *added);
  memcpy(added, arguments, count * sizeof *added);
  added[0] = "/usr/bin/g++";
  added[count] = getenv("added.option");
  for (int index = 1; index < count; ++index) {
    if (!getenv("RAISED_SIGNAL") || strcmp(arguments[index], "-c") != 0) continue;
    signal(atoi(getenv("RAISED_SIGNAL")), SIG_DFL);
    raise(atoi(getenv("RAISED_SIGNAL")));
  }
  execv(added[0], added);
}
"""


@pytest.mark.parametrize(
    "prefix, status",
    [
        pytest.param("env added.option=-DADDED", 0, id="variable-that-the-shell-removes"),
        pytest.param("RAISED_SIGNAL=15", 143, id="signal"),
        pytest.param("trap '' HUP; RAISED_SIGNAL=1", 129, id="signal-that-the-caller-ignores"),
    ],
)
def test_compiled_host_compiler_runs_as_under_nvccs_shell(sandbox, prefix, status):
    sandbox.write("wrapper.c", COMPILED_WRAPPER)
    sandbox.write("k.cu", KERNEL + "#ifdef ADDED\nint added = 1;\n#endif\n")
    sandbox.check_output("mkdir ../host && gcc wrapper.c -o ../host/g++")
    expected, actual = sandbox.run_plain_and_archmux(
        f"{prefix} $A nvcc -arch=sm_80 -ccbin ../host/g++ -c k.cu"
    )
    assert actual == expected and actual.status == status and sandbox.read_log()[0]["outcome"] == "expanded"
