"""clang's errors, diagnostics and depfiles, with one source or several."""

import os
import signal

import pytest
from clang import *
from harness import find_processes

DEVICE_ERROR = KERNEL + "#ifdef __gfx90a__\nint x = y;\n#endif\n"
HOST_ERROR = KERNEL + "#ifndef __HIP_DEVICE_COMPILE__\nint x = y;\n#endif\n"


@pytest.mark.parametrize(
    "source, keeps_old_object",
    [(DEVICE_ERROR, True), (HOST_ERROR, False), ('#include "missing.h"\n', True)],
    ids=["device", "host", "header"],
)
def test_error_gives_clangs_message_and_files(sandbox, source, keeps_old_object):
    for name, text in [("k.hip", source), ("k.o", "old"), ("k.d", "old")]:
        sandbox.write(name, text)
    files = sandbox.assert_matches_compiler(
        f"$A {BARE_HIP} -L. -MD --serialize-diagnostics k.dia -c k.hip", status=1
    ).files
    assert ("k.o" in files) == keeps_old_object


def test_failing_ptxas_gives_the_drivers_message_and_reproducer(sandbox):
    sandbox.write("k.cu", '__global__ void k(){asm("bogus;");}\n')
    assert (
        b"ptxas command failed with exit code 255"
        in sandbox.assert_matches_compiler(f"$A {CUDA19} -c k.cu", status=1).stderr
    )
    assert any(name.endswith(".sh") for name in sandbox.list_temporary_files())


def test_failing_device_link(sandbox):
    sandbox.write("k.hip", PRELUDE + "__device__ int f();\n__global__ void k(int*p){*p=f();}\n")
    assert (
        b"amdgcn-link command failed"
        in sandbox.assert_matches_compiler(f"$A {BARE_HIP} -c k.hip", status=1).stderr
    )


def test_failure_under_hipcc(sandbox):
    sandbox.write("k.hip", "int x = y;\n")
    sandbox.assert_matches_compiler(f"$A {HIPCC} -c k.hip", status=1)


def test_failure_leaves_no_temps_of_later_jobs(sandbox):
    sandbox.write("k.hip", KERNEL + "#ifdef __gfx906__\nint x = y;\n#endif\n")
    sandbox.assert_matches_compiler(f"$A {BARE_HIP} -save-temps -c k.hip", status=1)


def test_crash_gives_the_drivers_message(sandbox):
    sandbox.write("k.hip", KERNEL + "#ifdef __gfx90a__\n#pragma clang __debug parser_crash\n#endif\n")
    expected, actual = sandbox.run_plain_and_archmux(
        f"ulimit -c 0; $A {BARE_HIP} -c k.hip", LLVM_DISABLE_SYMBOLIZATION="1"
    )

    def get_driver_lines(result):
        return [line for line in result.stderr.splitlines() if line.startswith(b"clang++-19: ")]

    assert (actual.status, get_driver_lines(actual)) == (expected.status, get_driver_lines(expected))
    assert b"failed due to signal" in actual.stderr and sandbox.read_log()[0]["outcome"] == "expanded"


@pytest.mark.parametrize(
    "sources, objects",
    [
        ("bad.c good.c", ["good.o"]),
        ("good.c bad.c warns.c bad2.c", ["good.o", "warns.o"]),
        ("bad.hip k.hip good.c", ["good.o"]),
        ("k.hip bad.c later.hip", ["k.o"]),
    ],
)
def test_other_sources_compile_after_a_failure_as_under_clang(sandbox, sources, objects):
    texts = {"bad": "int x = y;\n", "good": "int g;\n", "warns": "#warning w\n", "k": KERNEL, "later": KERNEL}
    for name in sources.split():
        sandbox.write(name, texts[name.split(".")[0].rstrip("2")])
    flags = f"-nogpuinc -nogpulib {AMD}" if ".hip" in sources else ""
    files = sandbox.assert_matches_compiler(f"$A clang-19 {flags} -c {sources}", status=1).files
    assert sorted(name for name in files if name.endswith(".o")) == objects


def test_openmp_reports_every_arch_as_clang_does(sandbox):
    sandbox.write("o.c", "#ifdef __AMDGCN__\n#error device\n#endif\n")
    assert (
        sandbox.assert_matches_compiler(f"$A {OPENMP_AMD} -c o.c", status=1).stderr.count(b"error: device")
        == 2
    )


def test_plain_sources_compile_and_link(sandbox):
    sandbox.write("a.c", "#warning a\nint f(void);\nint main(){return f();}\n")
    sandbox.write("b.cpp", '#warning b\nextern "C" int f(){return 0;}\n')
    sandbox.write("c.c", "int c;\n")
    sandbox.assert_matches_compiler("$A clang-19 a.c b.cpp -o program && ./program")
    assert (
        b"linker command failed"
        in sandbox.assert_matches_compiler("$A clang-19 a.c c.c -o program", status=1).stderr
    )


def test_repeated_diagnostic_is_printed_once(sandbox):
    sandbox.write("k.hip", KERNEL + "void f(){int unused;}\n")
    expected, actual = sandbox.run_plain_and_archmux(f"$A {BARE_HIP} -Wall -c k.hip", ARCHMUX_DIAGNOSTICS="")
    assert (expected.stderr.count(b"warning: unused"), actual.stderr.count(b"warning: unused")) == (3, 1)
    added_lines = [line for line in actual.stderr.splitlines() if line not in expected.stderr.splitlines()]
    assert added_lines == [b"archmux: reported for gfx906, gfx90a:xnack+, host"]


def test_keep_going_reports_the_other_arches_and_changes_no_file(sandbox):
    sandbox.write("k.hip", DEVICE_ERROR + "#ifdef __gfx906__\nint v = w;\n#endif\n")
    expected, actual = sandbox.run_plain_and_archmux(f"$A {BARE_HIP} -MD -c k.hip", ARCHMUX_KEEP_GOING="1")
    assert b"'y'" not in expected.stderr and b"'y'" in actual.stderr
    assert (actual.status, actual.files) == (expected.status, expected.files)


def test_color_on_a_terminal(sandbox):
    sandbox.write("k.hip", "#warning early\n" + KERNEL)
    actual = sandbox.run_on_terminal(f"archmux {BARE_HIP} -L. -c k.hip")
    assert b"\x1b[" in actual and actual == sandbox.run_on_terminal(f"{BARE_HIP} -L. -c k.hip")
    assert sandbox.get_stats()["requests"]["expanded"] == 1


ONE_PASS_EACH = """
#if defined(__gfx906__)
#include "only 906.h"
#elif !defined(__gfx90a__)
#include "host.h"
#endif
"""


@pytest.mark.parametrize(
    "compiler", [f"{BARE_HIP} -x hip", f"{HIP22} -x hip", OPENMP_AMD], ids=["19", "22", "openmp"]
)
def test_ninja_sees_an_edit_to_a_header_of_one_pass(sandbox, compiler):
    sandbox.write("k.c", ONE_PASS_EACH)
    sandbox.write("only 906.h", "\n")
    sandbox.write("host.h", "\n")
    rule = f"rule cc\n command = archmux {compiler} -MD -MP -MF k.d -c k.c -o k.o\n depfile = k.d\n"
    sandbox.write("build.ninja", rule + "build k.o: cc k.c\n")
    sandbox.check_output(
        "ninja; ninja; sleep 0.05; touch 'only 906.h'; ninja; sleep 0.05; touch host.h; ninja; ninja"
    )
    assert [line["outcome"] for line in sandbox.read_log()] == ["expanded", "cached", "cached"]
    assert {"only\\ 906.h:", "host.h:"} <= set((sandbox.work / "k.d").read_text().splitlines())


def test_each_source_has_its_own_depfile(sandbox):
    sandbox.write("a.hip", '#ifdef __gfx906__\n#include "a.h"\n#endif\n')
    sandbox.write("a.h", "\n")
    sandbox.write("b.hip", "\n")
    files = sandbox.run(f"archmux {BARE_HIP} -MMD -c a.hip b.hip").files
    assert (files["a.d"][2], files["b.d"][2]) == (b"a.o: a.hip \\\n  a.h\n", b"b.o: b.hip\n")


def test_installation_without_its_library_passes_through(sandbox):
    sandbox.write("k.hip", KERNEL)
    sandbox.check_output(f"cp $(command -v archmux) ..; ../archmux {BARE_HIP} -c k.hip")
    assert "k.o" in sandbox.read_files() and sandbox.read_log()[0]["reason"] == "no-library"


def test_killed_host_compile_is_retried_as_a_step(sandbox):
    sandbox.write("k.hip", KERNEL + '#ifndef __HIP_DEVICE_COMPILE__\n#include "slow.h"\n#endif\n')
    os.mkfifo(sandbox.work / "slow.h")
    process = sandbox.start(f"archmux {BARE_HIP} -c k.hip")
    with open(sandbox.work / "slow.h", "w"):
        (host,) = set(find_processes(".placeholder", "cmdline")) & set(sandbox.list_processes())
        (sandbox.work / "slow.h").unlink()
        sandbox.write("slow.h", "")
        os.kill(host, signal.SIGKILL)
    assert sandbox.wait_for_result(process) == sandbox.run(f"{BARE_HIP} -c k.hip")
    assert (sandbox.read_log()[0]["outcome"], sandbox.get_stats()["steps"]["retried_alone"]) == (
        "expanded",
        1,
    )
