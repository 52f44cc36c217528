import pytest
from harness import TWO_ARCHES, KERNEL

RANDOM_MODULE_ID = "static __device__ int v;\n"
# Behaves as nvcc 12.8 and older do, which have no --frandom-seed.
OLD_NVCC = r"""
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) {
    if (strcmp(argv[index], "--help") == 0) return puts("Usage  : nvcc [options] <inputfile>") < 0;
    if (strstr(argv[index], "frandom-seed")) return fputs("nvcc fatal   : Unknown option\n", stderr), 1;
  }
  return execv(argv[0] = NVCC, argv);
}
"""


@pytest.mark.parametrize(
    "source, flags",
    [
        pytest.param(KERNEL, "-MD -t2 -c", id="threads"),
        pytest.param(KERNEL, "-G -c", id="temporary-names"),
        pytest.param(RANDOM_MODULE_ID, "-dc", id="random-module-id"),
        pytest.param("const char*t=__TIME__;\n" + KERNEL, "-c", id="time"),
        pytest.param("int main(){}\n" + KERNEL, "-rdc=true -o k.o", id="link"),
    ],
)
def test_nondeterminism_of_the_compiler_is_no_difference(sandbox, source, flags):
    sandbox.write("k.cu", source)
    actual = sandbox.run(f"archmux nvcc {TWO_ARCHES} {flags} k.cu", ARCHMUX_VERIFY="1")
    assert actual.status == 0 and "k.o" in actual.files and sandbox.list_temporary_files() == []
    requests = sandbox.get_stats()["requests"]
    assert (requests["expanded"], requests["verified"], requests["differed"]) == (1, 1, 0)


def test_compile_error_is_reported_once(sandbox):
    sandbox.write("k.cu", "int x = y;\n")
    sandbox.write("k.o", "old")
    sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -c k.cu", status=2, ARCHMUX_VERIFY="1")
    assert sandbox.read_log()[0]["verify"] == "same"


@pytest.mark.parametrize("source", [KERNEL, RANDOM_MODULE_ID], ids=["steady", "random-module-id"])
def test_difference_fails_and_keeps_both_objects(sandbox, source):
    sandbox.write("k.cu", source)
    ccbin = sandbox.write_host_compiler("*cudafe1.cpp*", '[ -z "$GLIBC_TUNABLES" ] || set -- "$@" -O2')
    actual = sandbox.run(f"archmux nvcc {ccbin} {TWO_ARCHES} -c k.cu", ARCHMUX_VERIFY="1", GLIBC_TUNABLES="")
    assert actual.status == 1 and b"differs from the plain one in k.o" in actual.stderr
    assert sorted(actual.files) == ["k.cu", "k.o.archmux-plain", "k.o.archmux-split"]
    assert sandbox.get_stats()["requests"]["differed"] == 1


def assert_skipped(sandbox, result, cause):
    assert result.status == 0 and "k.o" in result.files
    assert result.stderr.count(b"ARCHMUX_VERIFY could not check") == 1 and cause.encode() in result.stderr
    requests = sandbox.get_stats()["requests"]
    assert (sandbox.read_log()[-1]["verify"], requests["unverified"], requests["verified"]) == (
        "skipped",
        1,
        0,
    )


def test_nvcc_without_random_seed_is_verified_as_far_as_possible(sandbox):
    sandbox.write("../nvcc.c", OLD_NVCC)
    sandbox.check_output(f"gcc '-DNVCC=\"{sandbox.nvcc}\"' ../nvcc.c -o ../nvcc")
    sandbox.write("k.cu", RANDOM_MODULE_ID)
    assert_skipped(sandbox, sandbox.run("archmux ../nvcc -dc k.cu", ARCHMUX_VERIFY="1"), "differ in k.o;")
    assert sandbox.read_log()[-1]["outcome"] == "expanded"
    sandbox.write("k.cu", KERNEL)
    sandbox.check_output("archmux ../nvcc -dc k.cu", ARCHMUX_VERIFY="1")
    assert sandbox.read_log()[-1]["verify"] == "same"


def test_unrepeatable_diagnostics_are_reported(sandbox):
    actual = sandbox.run("archmux nvcc -Xcompiler -v -c k.cu", ARCHMUX_VERIFY="1")
    assert_skipped(sandbox, actual, "differ in the diagnostics;")


def test_fallback_during_verification_is_reported(sandbox):
    """Only a step has GLIBC_TUNABLES, so only the split run loses its scratch directory."""
    action = f'[ -z "$GLIBC_TUNABLES" ] || rm -rf {sandbox.temp}/archmux-*'
    ccbin = sandbox.write_host_compiler("*k.cu*", action)
    actual = sandbox.run(f"archmux nvcc {ccbin} -c k.cu", ARCHMUX_VERIFY="1", GLIBC_TUNABLES="")
    assert_skipped(sandbox, actual, "(system-error)")


def test_hit_that_cannot_be_compared_is_reported_and_plain_compile_is_not(sandbox):
    sandbox.write("k.c", "int v;\n")
    # Each run gives the LTO sections another random suffix.
    command = "archmux gcc -flto -c k.c"
    assert sandbox.run(command, ARCHMUX_VERIFY="1").stderr == b"" and "verify" not in sandbox.read_log()[-1]
    assert_skipped(sandbox, sandbox.run(command, ARCHMUX_VERIFY="1"), "differ in k.o;")
