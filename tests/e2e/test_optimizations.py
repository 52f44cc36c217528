"""The early host compile and the malloc tuning are used, and change no byte."""

import re

import pytest
from edits import build
from harness import KERNEL, TWO_ARCHES, variant

HOSTS = ["g++", "clang++-19"]


def get_table_source(element_count):
    """Returns a source whose GPU binary grows with `element_count`."""
    values = ",".join(str(index * 2654435761 % 2**31) for index in range(element_count))
    return f"__device__ int table[]={{{values}}};\n__global__ void k(int*p){{*p=table[*p];}}\nvoid run(){{k<<<1,1>>>(0);}}\n"


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    "flags", ["-O0", "-O3 -rdc=true", "-O2 -Xcompiler -fPIC,-ffunction-sections,-fdata-sections"]
)
def test_late_binding(sandbox, host, flags):
    sandbox.write("k.cu", get_table_source(100))
    sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -ccbin {host} {flags} -c k.cu")
    assert sandbox.get_stats()["early_host"] == {"bound": 1}


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize(
    "flags, element_count",
    [
        ("-g", 2000),
        ("-O2 -g", 100_000),
        variant("-O2 -Xcompiler -gdwarf-4", 400_000),
        ("-g -G", 2000),
        ("-g -dc", 10_000),
    ],
)
def test_late_binding_with_debug_info(sandbox, host, flags, element_count):
    sandbox.write("k.cu", get_table_source(element_count))
    command = f"nvcc {TWO_ARCHES} -ccbin {host} {flags} -c k.cu"
    sandbox.check_output(f"archmux {command}", ARCHMUX_VERIFY="1")
    assert [(line["early-host"], line["verify"]) for line in sandbox.read_log()] == [("bound", "same")]
    # ARCHMUX_VERIFY leaves an object that has the temporary names of its own reference run.
    sandbox.check_output("rm k.o; archmuxctl cache --clear")
    assert build(sandbox, f"$A {command}").outcome == "expanded"
    assert sandbox.read_log()[-1]["early-host"] == "bound"


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("flags", ["", variant("-Xcompiler -ffile-prefix-map=$TMPDIR=/mapped")])
@pytest.mark.real_headers
def test_debug_info_is_plain_nvccs(sandbox, host, flags):
    """Without ARCHMUX_VERIFY. Temporary names decide the order of strings, so their offsets are left out."""
    sandbox.write("k.cu", get_table_source(2000))
    dump = "readelf --debug-dump=info,rawline k.o; objdump -s -j .text -j .nv_fatbin k.o"
    expected, actual = sandbox.run_plain_and_archmux(
        f"$A nvcc {TWO_ARCHES} -ccbin {host} -O2 -g {flags} -c k.cu; {dump}"
    )
    offsets = re.compile(rb"offset: \w+")
    assert b"fatbin.c" in expected.stdout or host != "g++"
    assert offsets.sub(b"", actual.stdout) == offsets.sub(b"", expected.stdout)
    assert f"{sandbox.temp}/archmux".encode() not in actual.files["k.o"][2] and sandbox.get_stats()[
        "early_host"
    ] == {"bound": 1}


def test_mispredicted_fatbin_size_repeats_the_host_compile(sandbox):
    sandbox.write(
        "k.cu",
        f"#if __CUDA_ARCH__ == 800\n__device__ int big[300000]={{1}};\n#endif\n{get_table_source(2000)}",
    )
    # The large image waits until the host compile has sized its placeholder from the small one.
    wait = "until [ -e ../sized ]; do sleep 0.02; done"
    ccbin = sandbox.write_host_compiler(
        "*__CUDA_ARCH__=800*k.cu*|*cudafe1.cpp*", f"[[ $* != *cudafe1* ]] || touch ../sized; {wait}"
    )
    sandbox.check_output(f"archmux nvcc {ccbin} {TWO_ARCHES} -g -c k.cu")
    assert sandbox.read_log()[0]["early-host"] == "fatbin-size-missed"
    dump = "objdump -s -j .nv_fatbin k.o; readelf --debug-dump=info k.o | grep -e upper_bound -e decl_line"
    assert sandbox.check_output(dump) == sandbox.check_output(f"nvcc {ccbin} {TWO_ARCHES} -g -c k.cu; {dump}")


def test_host_compile_runs_while_a_device_step_is_held(sandbox):
    gate = sandbox.create_gate("*__CUDA_ARCH__=800*k.cu*|*cudafe1.cpp*")
    process = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu")
    gate.wait_until_held(2)
    assert sorted(sandbox.get_status()["requests"][0]["running"]) == ["g++", "g++ sm_80"]
    gate.open()
    assert sandbox.wait_for_result(process).status == 0


@pytest.mark.parametrize("flag", ["-flto,-frandom-seed=1", "-gsplit-dwarf", "-g3", "--coverage"])
def test_flag_that_depends_on_the_gpu_binary_disables_the_early_host_compile(sandbox, flag):
    sandbox.check_output(f"archmux nvcc {TWO_ARCHES} -Xcompiler {flag} -c k.cu")
    assert sandbox.get_stats()["early_host"] == {"bound": 0, "plain_order": {"host-flag": 1}}


def test_host_wrapper_that_adds_lto_is_detected(sandbox):
    ccbin = sandbox.write_host_compiler("*cudafe1.cpp*", 'set -- "$@" -flto -frandom-seed=1')
    sandbox.check_output(f"archmux nvcc {ccbin} {TWO_ARCHES} -c k.cu", ARCHMUX_VERIFY="1")
    assert [(line["early-host"], line["verify"]) for line in sandbox.read_log()] == [("host-flag", "same")]


def test_host_warning_is_printed_once(sandbox):
    sandbox.write("k.cu", "int f(int unused){return 0;}\n" + KERNEL)
    assert (
        sandbox.assert_matches_compiler(
            f"$A nvcc {TWO_ARCHES} -Xcompiler -Wextra,-Wall -c k.cu"
        ).stderr.count(b"[-Wunused-parameter]")
        == 1
    )


def test_optimizations_can_be_disabled(sandbox):
    ccbin = sandbox.write_host_compiler("*cudafe1.cpp*", 'echo "$GLIBC_TUNABLES" >../tunables')
    sandbox.assert_matches_compiler(
        f"$A nvcc {ccbin} {TWO_ARCHES} -c k.cu",
        uncached="undeclared-output",
        GLIBC_TUNABLES="glibc.malloc.top_pad=1",
    )
    assert re.fullmatch(
        r"glibc.malloc.hugetlb=1:.*:glibc.malloc.top_pad=1\n", (sandbox.root / "tunables").read_text()
    )
    sandbox.assert_matches_compiler(
        f"$A nvcc {ccbin} {TWO_ARCHES} -c k.cu",
        uncached="undeclared-output",
        ARCHMUX_DISABLE="early-host, Malloc",
        GLIBC_TUNABLES="",
    )
    assert (sandbox.root / "tunables").read_text() == "\n"
    assert sandbox.get_stats()["early_host"] == {"bound": 0, "plain_order": {"disabled": 1}}


def find_huge_page_users(sandbox, command, **env):
    sandbox.check_output(
        f"archmux {command}", LD_DEBUG="files", LD_DEBUG_OUTPUT=str(sandbox.root / "loaded"), **env
    )
    texts = "".join(path.read_text() for path in sandbox.root.glob("loaded.*"))
    return set(re.findall(r"archmux-hugepages.so.*needed by \S*?([^/ ]+) ", texts))


@pytest.mark.parametrize("cache", ["on", "off"])
@pytest.mark.parametrize(
    "command, tools",
    [
        (f"nvcc {TWO_ARCHES} -c k.cu", {"cicc", "cudafe++", "ptxas", "cc1plus"}),
        ("nvcc -ccbin ./g++ -arch=sm_80 -ptx k.cu", {"cc1plus"}),
        ("g++ -c a.cc", {"cc1plus"}),
        ("clang++-19 -c a.cc", {"clang++-19"}),
    ],
)
def test_compilers_get_huge_pages(sandbox, cache, command, tools):
    sandbox.write("a.cc", "int a;\n")
    sandbox.write("g++", '#!/bin/sh\nexec /usr/bin/g++ "$@"\n', 0o755)
    assert tools <= find_huge_page_users(sandbox, command, ARCHMUX_CACHE=cache)


def test_other_programs_get_no_huge_pages(sandbox):
    assert find_huge_page_users(sandbox, "ls") == set()
    assert find_huge_page_users(sandbox, "g++ -x c++ -c /dev/null", ARCHMUX_DISABLE="malloc") == set()


def test_compiler_built_with_address_sanitizer(sandbox):
    sandbox.write(
        "wrap.c", '#include <unistd.h>\nint main(int n,char**v){*v="/usr/bin/g++";return execv(*v,v);}\n'
    )
    sandbox.check_output("mkdir asan && gcc -fsanitize=address wrap.c -o asan/g++")
    sandbox.assert_matches_compiler(f"$A nvcc -ccbin asan/g++ {TWO_ARCHES} -c k.cu", ASAN_OPTIONS="")
