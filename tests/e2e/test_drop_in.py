"""Every mode and spelling gives the files, output and status of plain nvcc."""

import os
import shutil

import pytest
from harness import TWO_ARCHES, KERNEL

MAIN = '#include <cstdio>\nint main(){std::puts("ran");}\n'
PYTORCH = (
    "--generate-dependencies-with-compile --dependency-output k.o.d -DTORCH_API_INCLUDE_EXTENSION_H "
    "'-DPYBIND11_COMPILER_TYPE=\"_gcc\"' -isystem . -c -c k.cu -o k.o -D__CUDA_NO_HALF_OPERATORS__ "
    "--expt-relaxed-constexpr --compiler-options ''\"'\"'-fPIC'\"'\"'' -O3 --use_fast_math --threads 4 "
    "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_86,code=compute_86 -std=c++17"
)
CMAKE = (
    "-forward-unknown-to-host-compiler -O3 -DNDEBUG -std=c++17 -Xcompiler=-fPIC -Wall -fopenmp -pthread "
    "--generate-code=arch=compute_80,code=[compute_80,sm_80] --generate-code=arch=compute_86,code=[sm_86] "
    "-MD -MT k.cu.o -MF k.cu.o.d -x cu -c k.cu -o k.cu.o"
)
KOKKOS = (
    "-ccbin g++ -std=c++17 -extended-lambda -Wext-lambda-captures-this -arch=sm_80 -Xcompiler -fopenmp,-march=native "
    "-Xcudafe --diag_suppress=esa_on_defaulted_function_ignored --expt-relaxed-constexpr -x cu -c k.cu -o k.o"
)


@pytest.mark.parametrize(
    "args",
    [
        f"{TWO_ARCHES} -c k.cu",
        f"{TWO_ARCHES} -dc k.cu -o out.o",
        "-arch=sm_80 -ptx k.cu",
        "-arch=sm_80 -cubin k.cu",
        f"{TWO_ARCHES} -fatbin k.cu",
        "-arch=sm_80 -optix-ir k.cu",
        "-gencode arch=compute_90,code=compute_90 -c k.cu",
        "-arch=sm_90a -c k.cu",
        "-arch=sm_100f -c k.cu",
        "-arch=all-major -c k.cu",
        "-arch=native -c k.cu",
        "-c k.cu",
        f"{TWO_ARCHES} -lineinfo -Xptxas -v -c k.cu",
        f"{TWO_ARCHES} -t0 -c k.cu",
        f"{TWO_ARCHES} --threads=2 -Werror all-warnings -c k.cu",
        f"{TWO_ARCHES} -Xcompiler -Wall,-Wextra -c k.cu",
        f"{TWO_ARCHES} --compile --dependency-output f --generate-dependencies-with-compile k.cu",
        "-x c++ -c k.cu -D__global__= -MD",
        pytest.param(PYTORCH, id="pytorch", marks=pytest.mark.real_headers),
        pytest.param(CMAKE, id="cmake", marks=pytest.mark.real_headers),
        pytest.param(KOKKOS, id="kokkos", marks=pytest.mark.real_headers),
    ],
)
def test_expands(sandbox, args):
    uncached = "native-gpu" if "-arch=native" in args else None
    assert len(sandbox.assert_matches_compiler(f"$A nvcc {args}", uncached=uncached).files) > 1


@pytest.mark.parametrize(
    "args, reason, status",
    [
        ("-arch=sm_80 -ptx k.cu -o -", "special-output", 0),
        ("-arch=sm_80 -E k.cu", "preprocess-only", 0),
        (f"{TWO_ARCHES} -M k.cu", "preprocess-only", 0),
        ("--version", "query", 0),
        (f"{TWO_ARCHES} -v -c k.cu", "query", 0),
        ("-arch=sm_80 -x cu -ptx - -o k.ptx --frandom-seed=1 <k.cu", "standard-input", 0),
        ("@options", "listing-failed", 1),
        ("-t 2x -c k.cu", "unusual-argument", 1),
        ("-arch=sm_1 -c k.cu", "listing-failed", 1),
        ("--options-file missing -c k.cu", "unreadable-options-file", 1),
        ("-arch=sm_80 -c k.cu -o missing/k.o", "special-output", 1),
        ("-arch=sm_80 -ptx k.cu $'-DV=a\\nb'", "unusual-argument", 0),
    ],
)
def test_passes_through(sandbox, args, reason, status):
    sandbox.write("options", "-c k.cu")
    sandbox.assert_matches_compiler(f"$A nvcc {args}", reason, status)


def test_side_files_appear_every_time(sandbox):
    for _ in range(2):
        expected, actual = sandbox.run_plain_and_archmux(f"$A nvcc {TWO_ARCHES} --keep -c k.cu")
        assert actual.files == expected.files and "k.fatbin.c" in actual.files
        (sandbox.work / "k.fatbin.c").unlink()
    for option, name in [("--time times.csv", "times.csv"), ("--fdevice-time-trace trace", "trace.json")]:
        expected, actual = sandbox.run_plain_and_archmux(f"$A nvcc -arch=sm_80 {option} -c k.cu")
        assert sorted(actual.files) == sorted(expected.files) and name in actual.files
    assert sandbox.get_stats()["reasons"] == {"side-files": 4}


def test_side_files_of_the_host_compiler_are_written_beside_the_object(sandbox):
    script = f"$A nvcc {TWO_ARCHES} -Xcompiler -fstack-usage -c k.cu; grep ^k.cu k.su; rm k.su"
    assert b"k.cu" in sandbox.assert_matches_compiler(script, uncached="undeclared-output").stdout


def test_side_file_of_an_unknown_host_compiler_is_not_lost(sandbox):
    ccbin = sandbox.write_host_compiler("*cudafe1.cpp*", 'echo side >"${@: -1}.side"')
    assert (
        "k.o.side"
        in sandbox.assert_matches_compiler(f"$A nvcc {ccbin} {TWO_ARCHES} -c k.cu", "side-files").files
    )


@pytest.mark.parametrize(
    "dc, dlink",
    [
        (TWO_ARCHES, TWO_ARCHES),
        ("-arch=sm_80 -dlto", "-arch=sm_80 -dlto"),
        ("-gencode arch=compute_80,code=lto_80 -gencode arch=compute_86,code=lto_86", f"{TWO_ARCHES} -dlto"),
    ],
)
def test_separate_compilation_and_device_link(sandbox, dc, dlink):
    sandbox.write("a.cu", "__device__ int f();\n__global__ void k(int*p){*p=f();}\n")
    sandbox.write("b.cu", "__device__ int f(){return 7;}\n")
    sandbox.assert_matches_compiler(
        f"$A nvcc {dc} -dc a.cu b.cu && $A nvcc {dlink} -dlink a.o b.o -o linked.o"
    )


def test_objects_with_only_static_symbols_link_together(sandbox):
    sandbox.write("s.cu", "static __device__ int v;\n")
    sandbox.check_output(
        f"for o in a b; do archmux nvcc {TWO_ARCHES} -dc s.cu -o $o.o; done; archmux nvcc {TWO_ARCHES} -dlink a.o b.o"
    )
    assert sandbox.get_stats()["requests"]["expanded"] == 3


@pytest.mark.parametrize("flags", ["", "-rdc=true"])
def test_compiles_and_links_several_inputs(sandbox, flags):
    sandbox.write("main.cpp", MAIN)
    sandbox.write("c.c", "int c(void){return 1;}\n")
    script = (
        f"$A nvcc {TWO_ARCHES} {flags} k.cu main.cpp c.c -Xlinker --build-id=none -o program && ./program"
    )
    assert sandbox.assert_matches_compiler(script).stdout == b"ran\n"


def test_library(sandbox):
    expected, actual = sandbox.run_plain_and_archmux(
        f"$A nvcc {TWO_ARCHES} -lib k.cu -o k.a && ar p k.a >members && rm k.a"
    )
    assert actual.files == expected.files and sandbox.get_stats()["requests"]["expanded"] == 1


def test_diagnostic_options_with_separate_values(sandbox):
    sandbox.write("k.cu", "__global__ void k(){int unused;}\n")
    assert (
        b"error #177"
        in sandbox.assert_matches_compiler(
            f"$A nvcc {TWO_ARCHES} -Werror all-warnings -c k.cu", status=1
        ).stderr
    )
    assert (
        b"177"
        not in sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -diag-suppress 177 -c k.cu").stderr
    )


@pytest.mark.parametrize(
    "define, value", [(r"""'-DV="x y\,z"'""", None), ("""'-DV="$FOO"'""", b"from_shell")]
)
def test_values_are_split_and_expanded_as_by_nvcc(sandbox, define, value):
    sandbox.write("k.cu", "#define S(...) #__VA_ARGS__\n#define T(x) S(x)\nconst char*v=T(V);\n" + KERNEL)
    actual = sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} {define} -c k.cu", FOO="from_shell")
    assert (value or b"x y,z") in actual.files["k.o"][2]


@pytest.mark.parametrize("path", ["a b/k 1.cu", "./sub/../sub/k.cu", "é#/k.cu"])
def test_source_path_stays_as_given(sandbox, path):
    sandbox.write(os.path.normpath(path), "const char*s=__FILE__;\n" + KERNEL)
    actual = sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -MD -MF 'd 1.d' -c '{path}' -o 'o 1.o'")
    assert path.encode() in actual.files["o 1.o"][2]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_options_files(sandbox, newline):
    sandbox.write("outer", newline.join([TWO_ARCHES, "", "-optf inner", '-o "o 1.o"', ""]))
    sandbox.write("inner", newline.join(["-t 2", "-MMD -MP", "-MT target", ""]))
    assert (
        sandbox.assert_matches_compiler("$A nvcc --options-file outer -c k.cu -MF k.d")
        .files["k.d"][2]
        .startswith(b"target :")
    )


def test_flags_from_the_environment(sandbox):
    sandbox.write("k.cu", "int v=V;\n" + KERNEL)
    sandbox.assert_matches_compiler(
        "$A nvcc -c k.cu",
        NVCC_PREPEND_FLAGS=f"{sandbox.env.get('NVCC_PREPEND_FLAGS', '')} {TWO_ARCHES} -t4",
        NVCC_APPEND_FLAGS="-DV=2 -MMD -MP",
        PTXAS_FLAGS="-O1",
    )


@pytest.mark.parametrize("form", ["{directory}/g++", "{directory}"])
def test_ccbin_with_no_gcc_on_path(sandbox, form):
    directory, tools = sandbox.root / "host", sandbox.root / "tools"
    for parent, names in [(directory, ["gcc", "g++"]), (tools, ["as", "bash"])]:
        parent.mkdir()
        for name in names:
            (parent / name).symlink_to(shutil.which(name))
    path = ":".join(sandbox.env["PATH"].split(":")[:2] + [str(tools)])
    sandbox.assert_matches_compiler(
        f"PATH={path}; $A nvcc {TWO_ARCHES} -ccbin {form.format(directory=directory)} -c k.cu"
    )


def test_umask(sandbox):
    assert (
        sandbox.assert_matches_compiler(f"umask 077; $A nvcc {TWO_ARCHES} -MD -c k.cu").files["k.o"][0]
        == "-rw-------"
    )


def test_old_outputs_modes(sandbox):
    for name in ["k.o", "k.d", "k.ptx", "k.cubin"]:
        sandbox.write(name, "old", 0o640)
    sandbox.assert_matches_compiler(
        "$A nvcc -arch=sm_80 -MD -c k.cu; $A nvcc -arch=sm_80 -ptx k.cu; $A nvcc -arch=sm_80 -cubin k.cu",
        uncached="special-output",
    )


def test_file_size_limit(sandbox):
    expected, actual = sandbox.run_plain_and_archmux(f"ulimit -c 0 -f 64; $A nvcc {TWO_ARCHES} -c k.cu")
    assert actual.status == expected.status != 0 and actual.files == expected.files
    assert b"File size limit exceeded" in actual.stderr and sandbox.read_log()[0]["outcome"] == "expanded"


def test_steps_are_niced(sandbox):
    ccbin = sandbox.write_host_compiler("*k.cu*|*cudafe1.cpp*", "nice >>../niceness")
    sandbox.check_output(f"nice -n 5 archmux nvcc {ccbin} {TWO_ARCHES} -c k.cu")
    assert (sandbox.root / "niceness").read_text().split() == [str(min(19, os.nice(0) + 5))] * 4


@pytest.mark.parametrize(
    "setup", ["ln -s target k.o", "echo old >other; ln other k.o", "ln -s /dev/null k.o"]
)
def test_output_that_is_a_symlink_or_hard_link(sandbox, setup):
    sandbox.assert_matches_compiler(f"{setup}; $A nvcc -arch=sm_80 -c k.cu", "special-output")


def test_output_that_is_the_source_by_any_name(sandbox):
    sandbox.write("k.txt", "__global__ void k(){}\n")
    expected, actual = sandbox.run_plain_and_archmux("$A nvcc -x cu -arch=sm_80 -c k.txt -o ./k.txt")
    assert actual == expected and sandbox.get_stats()["requests"]["expanded"] == 0


def test_output_that_is_a_fifo(sandbox):
    sandbox.assert_matches_compiler(
        "mkfifo k.d; cat k.d >copy & $A nvcc -arch=sm_80 -MD -c k.cu; wait", "special-output"
    )


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
def test_closed_stream_never_corrupts_the_object(sandbox, closed):
    expected, actual = sandbox.run_plain_and_archmux(f"$A nvcc {TWO_ARCHES} -c k.cu {closed}")
    assert actual == expected or actual == sandbox.run(f"nvcc {TWO_ARCHES} -c k.cu")


@pytest.mark.parametrize(
    "name, outcome", [("a b", "expanded"), ("slash/", "expanded"), ("a=b", "no-scratch")]
)
def test_unusual_temporary_directories(sandbox, name, outcome):
    (sandbox.root / name).mkdir()
    sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -c k.cu", outcome, TMPDIR=f"{sandbox.root}/{name}")


def test_script_named_nvcc_is_split_only_if_it_just_runs_nvcc(sandbox):
    real = sandbox.check_output("command -v nvcc").strip()
    sandbox.write("thin/nvcc", f'#!/bin/sh\n\nexec {real} "$@"\n', 0o755)
    sandbox.write("thick/nvcc", f'#!/bin/sh\n{real} "$@" && strip -x k.o\n', 0o755)
    sandbox.assert_matches_compiler(f"$A thin/nvcc {TWO_ARCHES} -c k.cu")
    sandbox.assert_matches_compiler(f"$A thick/nvcc {TWO_ARCHES} -c k.cu", "wrapped-compiler")


def test_objects_are_repeatable(sandbox):
    sandbox.check_output(
        f"for o in a b; do archmux nvcc {TWO_ARCHES} -O2 -g -c k.cu -o $o.o; done; cmp a.o b.o"
    )
    assert sandbox.get_stats()["requests"]["expanded"] == 2


def test_debug_device_link_does_not_name_the_scratch_directory(sandbox):
    sandbox.check_output(f"nvcc {TWO_ARCHES} -dc k.cu && archmux nvcc {TWO_ARCHES} -g -dlink k.o -o linked.o")
    assert (
        f"{sandbox.temp}/archmux".encode() not in sandbox.read_files()["linked.o"][2]
        and sandbox.read_log()[0]["outcome"] == "expanded"
    )
