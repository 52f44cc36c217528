"""Each of clang's offload modes gives plain clang's files, byte for byte."""

import json
import re

import pytest
from clang import *
from harness import ROOT, variant

ROWS = {
    "hip-19": (REAL_HIP, "k.hip"),
    "hip-22": (HIP22, "bare.hip"),
    "hipcc": (HIPCC, "k.hip"),
    "cuda-19": (REAL_CUDA19, "real.cu"),
    "cuda-22": (REAL_CUDA22, "real.cu"),
    "openmp-amd": (OPENMP_AMD, "../o.c"),
    # Without optimisation, two plain runs order their symbols differently.
    "openmp-nvidia": (f"{OPENMP_NVIDIA} -O1", "../o.c"),
    "openmp-host": (OPENMP_HOST, "../o.c"),
}
# The same compilers, with the minimal headers where they have them.
FAST_ROWS = {
    **ROWS,
    "hip-19": (HIP, "library.hip"),
    "cuda-19": (CUDA19, "library.cu"),
    "cuda-22": (CUDA22, "library.cu"),
}


@pytest.fixture(autouse=True)
def write_sources(sandbox):
    sandbox.write("k.hip", REAL_KERNEL)
    sandbox.write("real.cu", REAL_KERNEL)
    sandbox.write("library.hip", LIBRARY_KERNEL)
    sandbox.write("library.cu", LIBRARY_KERNEL)
    sandbox.write("bare.hip", KERNEL)
    # Outside the directory that is copied for each run, since kernels are named after the file's inode.
    sandbox.write("../o.c", OPENMP_SUM)


@pytest.mark.parametrize("flags", [variant(""), "-O2 -g"])
@pytest.mark.parametrize("row", ROWS)
def test_early_host_compile_matches_clang(sandbox, row, flags):
    compiler, source = ROWS[row]
    sandbox.assert_matches_compiler(f"$A {compiler} {flags} -c {source} -o out.o")
    assert sandbox.get_stats()["early_host"] == {"bound": 1}


@pytest.mark.parametrize(
    "row, flags",
    [
        ("hip-19", "-fgpu-rdc"),
        ("hip-19", "-fgpu-rdc --offload-new-driver"),
        ("hip-22", "-fgpu-rdc"),
        ("hip-22", "--offload-new-driver"),
        ("hip-22", "-fgpu-rdc --offload-new-driver"),
        variant("hipcc", "-fgpu-rdc"),
        ("cuda-19", "-fgpu-rdc"),
        ("cuda-22", "-fgpu-rdc"),
        ("cuda-22", "--offload-device-only"),
    ],
)
def test_drivers_and_relocatable_code(sandbox, row, flags):
    compiler, source = FAST_ROWS[row]
    sandbox.assert_matches_compiler(f"$A {compiler} -O2 {flags} -c {source}")
    assert "plain_order" not in sandbox.get_stats()["early_host"]


@pytest.mark.parametrize(
    "flags",
    [
        "-c --offload-compress",
        "-c -Xarch_gfx906 -O3 -Xarch_host -fPIC -Xarch_device -ffast-math",
        "-c --offload-device-only",
        "-S --offload-device-only",
        "-c -save-temps",
        "-c -fPIC -ffunction-sections -fdata-sections -g -grecord-command-line",
        "-c -g -gsplit-dwarf -fstack-usage -O2 -fsave-optimization-record",
        "-fsyntax-only -MD -MF f.d",
        "-c -MD -MP -MT 'a b' '-DV=\"$x `y` \\\"' -o 'o 1,a=b.o'",
    ],
)
def test_options(sandbox, flags):
    uncached = "undeclared-output" if "-save-temps" in flags else None
    sandbox.assert_matches_compiler(f"$A {BARE_HIP} {flags} bare.hip", uncached=uncached)


@pytest.mark.parametrize("flags", ["-flto", "-Xarch_host -fsanitize=address", "-mcmodel=medium -w"])
def test_flag_that_depends_on_the_gpu_binary_disables_the_early_host_compile(sandbox, flags):
    sandbox.assert_matches_compiler(f"$A {BARE_HIP} {flags} -c bare.hip")
    assert sandbox.get_stats()["early_host"] == {"bound": 0, "plain_order": {"host-flag": 1}}


@pytest.mark.parametrize("row", [row for row in FAST_ROWS if row != "hipcc"])
def test_early_host_compile_without_optimization(sandbox, row):
    compiler, source = FAST_ROWS[row]
    sandbox.assert_matches_compiler(f"$A {compiler} -c {source} -o out.o")
    assert sandbox.get_stats()["early_host"] == {"bound": 1}


def test_source_without_kernels(sandbox):
    sandbox.write("none.hip", "int f(){return 1;}\n")
    sandbox.assert_matches_compiler(f"$A {BARE_HIP} -c none.hip")
    assert sandbox.get_stats()["early_host"] == {"bound": 1}


@pytest.mark.parametrize(
    "command, reason, status",
    [
        (f"{BARE_HIP} --offload-host-only -c bare.hip", "one-job", 0),
        ("clang-19 -c ../o.c", "one-job", 0),
        (f"{BARE_HIP} -E bare.hip", "preprocess-only", 0),
        (f"{BARE_HIP} -M bare.hip", "preprocess-only", 0),
        (f"{BARE_HIP} -v -c bare.hip", "query", 0),
        (f"{BARE_HIP} -c bare.hip -o /dev/null", "special-output", 0),
        (f"{BARE_HIP} -x hip -c - -o k.o <bare.hip", "standard-input", 0),
        (f"{BARE_HIP} $'-DV=a\\nb' -c bare.hip", "unknown-listing", 0),
        (f"{BARE_HIP} --offload-arch=gfx1 -c bare.hip", "listing-failed", 1),
        (f"{BARE_HIP} -c missing.hip", "listing-failed", 1),
        (f"{BARE_HIP} @<(echo -O2) -c bare.hip -o /dev/null", "standard-input", 0),
        ("clang-19 @<(echo -c ../o.c)", "standard-input", 0),
        (f"{BARE_HIP} -c bare.hip -Xoffload-linker --save-temps", "side-files", 0),
    ],
)
def test_passes_through(sandbox, command, reason, status):
    sandbox.assert_matches_compiler(f"$A {command}", reason, status)


def test_no_arch_given(sandbox):
    sandbox.assert_matches_compiler("$A clang++-19 -nogpuinc -nogpulib -c bare.hip")


def test_native_arch(sandbox):
    sandbox.write("query", "#!/bin/sh\necho gfx908\necho gfx1030\n", 0o755)
    command = "clang++-19 -nogpuinc -nogpulib --offload-arch=native --amdgpu-arch-tool=./query -c bare.hip"
    assert b"gfx1030" in sandbox.assert_matches_compiler(f"$A {command}").files["bare.o"][2]


@pytest.mark.parametrize("text", ["{} -c\n", '\ufeff{}\r\n\r\n-c -o "o 1.o"\r\n'], ids=["clean", "windows"])
def test_response_file(sandbox, text):
    sandbox.write("f", text.format(f"-nogpuinc -nogpulib {AMD} bare.hip"))
    sandbox.assert_matches_compiler("$A clang++-19 @f")


def test_cuids_stay_as_distinct_as_plain_clangs(sandbox):
    sandbox.write("other.hip", KERNEL)
    compile = f"{BARE_HIP} -fgpu-rdc -c"
    files = sandbox.assert_matches_compiler(
        f"$A {compile} bare.hip -o a.o; $A {compile} bare.hip -o b.o; $A {compile} bare.hip other.hip"
    ).files
    cuids = {re.search(rb"__hip_cuid_\w+", files[name][2])[0] for name in ["a.o", "b.o", "bare.o", "other.o"]}
    assert len(cuids) == 4


def test_compilation_database_time_trace_and_serialized_diagnostics(sandbox):
    sandbox.write("bare.hip", KERNEL + "#ifdef __gfx906__\n#warning device\n#endif\n#warning all\n")
    expected, actual = sandbox.run_plain_and_archmux(
        f"$A {BARE_HIP} -c bare.hip -MJ db.json -ftime-trace --serialize-diagnostics d.dia"
    )
    assert sorted(actual.files) == sorted(expected.files) and sandbox.get_stats()["requests"]["expanded"] == 1
    assert [actual.files[name] == expected.files[name] for name in ["d.dia", "bare.o", "db.json"]] == [
        True
    ] * 3
    assert json.loads(actual.files["bare.json"][2])["traceEvents"]


@pytest.mark.parametrize(
    "compiler, link_flags",
    [
        (HIP, "--hip-link"),
        (f"{HIP22} -w", "--hip-link"),
        variant(f"{HIPCC} -B/usr/lib/llvm-15/bin", ""),
        (f"{HIP22} -w --offload-new-driver", "--hip-link"),
    ],
    ids=["19", "22", "hipcc", "22-new-driver"],
)
def test_rdc_link(sandbox, compiler, link_flags):
    prelude = PRELUDE if "nogpuinc" in compiler else "#include <hip/hip_runtime.h>\n"
    sandbox.write("a.hip", prelude + "__device__ int f();\n__global__ void k(int*p){*p=f();}\nint main(){}\n")
    sandbox.write("b.hip", prelude + "__device__ int f(){return 7;}\n")
    sandbox.check_output(f"{compiler} -fgpu-rdc -O2 -c a.hip b.hip")
    uncached = None if "--offload-new-driver" in compiler else "links"
    script = f"$A {compiler} -fgpu-rdc {link_flags} a.o b.o -o program"
    assert b"gfx90a" in sandbox.assert_matches_compiler(script, uncached=uncached).files["program"][2]


def test_linker_wrapper_receives_its_slot_count(sandbox):
    sandbox.start_daemon(4)
    command = f"{HIP22} --offload-new-driver -c bare.hip"
    assert [
        step["max_slots"] for step in sandbox.get_plan(command)["steps"] if step["kind"] == "device-link"
    ] == [2]
    sandbox.check_output(
        f"strace -f -s 4096 -e trace=execve -o ../calls archmux {command}", ASAN_OPTIONS="detect_leaks=0"
    )
    assert '"--wrapper-jobs=2"' in (sandbox.root / "calls").read_text()


def test_openmp_program_runs_on_the_host_device(sandbox):
    run = "LD_LIBRARY_PATH=/usr/lib/llvm-19/lib OMP_TARGET_OFFLOAD=mandatory ./sum"
    assert (
        sandbox.assert_matches_compiler(f"$A {OPENMP_HOST} -O2 ../o.c -o sum && {run} && rm sum").stdout
        == b"5050\n"
    )


def test_two_openmp_triples_with_their_own_options(sandbox):
    amd, nvidia = "amdgcn-amd-amdhsa", "nvptx64-nvidia-cuda"
    options = f"-Xopenmp-target={amd} -march=gfx906 -Xopenmp-target={nvidia} -march=sm_80 -Xopenmp-target={nvidia} -O1"
    sandbox.assert_matches_compiler(
        f"$A {OPENMP_FOR_NVIDIA} {ROCM} -fopenmp-targets={amd},{nvidia} {options} -O2 -c ../o.c"
    )


def test_march_list(sandbox):
    target = "-Xopenmp-target=amdgcn-amd-amdhsa"
    command = f"clang-19 -fopenmp {ROCM} -fopenmp-targets=amdgcn-amd-amdhsa {target} -march=gfx906 {target} -march=gfx90a -c ../o.c"
    images = "llvm-objdump-19 --offloading o.o | awk '/^arch/{print $2}' | sort"
    assert sandbox.assert_matches_compiler(f"$A {command} && {images}").stdout == b"gfx90a\n"
    assert "drops gfx906; ARCHMUX_MARCH_LIST=1" in sandbox.check_output(f"archmuxctl plan -- {command}")
    assert sandbox.get_plan(command, ARCHMUX_MARCH_LIST="1")["remarks"] == []
    for socket in [sandbox.env["ARCHMUX_SOCKET"], "/no/daemon"]:
        built = sandbox.check_output(
            f"archmux {command} && {images}", ARCHMUX_MARCH_LIST="1", ARCHMUX_SOCKET=socket
        )
        assert built == "gfx906\ngfx90a\n"


def test_plan_names_target_ids_and_writes_nothing(sandbox):
    before = sandbox.read_files()
    steps = sandbox.get_plan(f"{BARE_HIP} -c bare.hip -MJ db.json")["steps"]
    assert [step["arch"] for step in steps if step["tool"] == "lld"] == ["gfx906", "gfx90a:xnack+"]
    assert [step["needs"] for step in steps if step["tool"] == "cc1"] == [[], [], []]
    assert (
        sandbox.get_plan(f"{BARE_HIP} --offload-host-only -c bare.hip")["reason"] == "one-job"
        and sandbox.read_files() == before
    )


@pytest.mark.parametrize("flags", ["-MD -c", "-fuse-cuid=random -c", "-shared -fPIC -fgpu-rdc"])
def test_verify(sandbox, flags):
    sandbox.check_output(f"archmux {BARE_HIP} {flags} bare.hip -o out", ARCHMUX_VERIFY="1")
    expected = "skipped" if "random" in flags else "same"
    assert [(line["outcome"], line["verify"]) for line in sandbox.read_log()] == [("expanded", expected)]


@pytest.mark.parametrize(
    "language, options",
    [
        ("HIP", f"-C {ROOT}/deploy/debian-hip.cmake '-DCMAKE_HIP_ARCHITECTURES=gfx906;gfx90a'"),
        variant(
            "CUDA",
            f"-DCMAKE_CUDA_COMPILER=clang++-19 '-DCMAKE_CUDA_FLAGS={get_cuda_flags('12.9')}' "
            f"-DCUDAToolkit_ROOT={TOOLCHAINS}/cuda-12.9/for-clang '-DCMAKE_CUDA_ARCHITECTURES=80;86'",
        ),
    ],
    ids=["hip", "cuda"],
)
def test_cmake(sandbox, language, options):
    source = "k.hip" if language == "HIP" else "real.cu"
    sandbox.write(
        "CMakeLists.txt",
        f"cmake_minimum_required(VERSION 3.25)\nproject(p {language})\nadd_library(k {source})\n",
    )
    sandbox.assert_matches_compiler(
        f"cmake -GNinja -B b {options} -DCMAKE_{language}_COMPILER_LAUNCHER=$A >/dev/null && "
        "ninja -C b >/dev/null && cp b/CMakeFiles/k.dir/*.o . && rm -r b"
    )
