"""After an edit, cicc starts on the command's last module id. A misprediction never changes the result."""

import json

import pytest
from edits import assert_rebuilds, build
from harness import TWO_ARCHES

# The first external symbol gives the id, and the id names the private ones.
SOURCE = """#warning preprocessor
__global__ void first(int*p){int unused; *p=111;}
namespace { __device__ int hidden; __global__ void inner(){hidden=1;} }
void run(){inner<<<1,1>>>();}
"""
KERNEL_EDIT = SOURCE.replace("111", "222")
RENAMED = SOURCE.replace("first", "other")
NO_SYMBOL = "static __global__ void k(int*p){*p=111;}\n"


def edit_and_build(sandbox, text, flags="-c", **options):
    sandbox.write("k.cu", text)
    result = build(sandbox, f"$A nvcc {TWO_ARCHES} {flags} k.cu", **options)
    assert result.outcome == "expanded"
    return sandbox.read_log()[-1].get("module-id")


# A repeated option makes nvcc itself warn, before the steps' output.
@pytest.mark.parametrize("flags", ["-c -MD -O1 -O2", "-dc -lineinfo", "-fatbin"])
def test_speculation_and_misprediction_match_the_compiler(sandbox, flags):
    assert edit_and_build(sandbox, SOURCE, flags, compare=False) is None
    assert edit_and_build(sandbox, KERNEL_EDIT, flags) == "guessed"
    assert edit_and_build(sandbox, RENAMED, flags) == "misguessed"
    assert edit_and_build(sandbox, RENAMED + "\n", flags, compare=False) == "guessed"
    assert sandbox.get_stats()["module_id"] == {"guessed": 2, "misguessed": 1}


def get_spans(sandbox, tool):
    events = json.loads(sandbox.check_output("archmuxctl trace"))["traceEvents"]
    steps = [event for event in events if event["ph"] == "X" and event["name"].split()[0] == tool]
    return sorted((step["ts"], step["ts"] + step["dur"]) for step in steps)


def test_cicc_does_not_wait_for_the_front_end(sandbox):
    # The front end's input is delayed until a cicc has run.
    ccbin = sandbox.write_host_compiler(
        "*.cpp4.ii*", 'while [ -e hold ] && ! ls "$TMPDIR"/*.ptx >/dev/null 2>&1; do sleep 0.02; done'
    )
    edit_and_build(sandbox, SOURCE, f"{ccbin} -c", compare=False)
    sandbox.write("hold", "")
    assert edit_and_build(sandbox, KERNEL_EDIT, f"{ccbin} -c", compare=False) == "guessed"
    assert get_spans(sandbox, "cicc")[-2][0] < get_spans(sandbox, "cudafe++")[-1][0]


def test_speculation_takes_no_slot_from_the_front_end(sandbox):
    sandbox.start_daemon(1, "--ignore-foreign-load")
    slow_cicc = (
        "__global__ void slow(float*p){\n#pragma unroll\nfor(int i=0;i<400;i++)p[i]=p[i]*p[i+1]+*p;}\n"
    )
    edit_and_build(sandbox, SOURCE + slow_cicc, compare=False)
    assert edit_and_build(sandbox, RENAMED + slow_cicc, compare=False) == "misguessed"
    assert get_spans(sandbox, "cudafe++")[-2][1] <= get_spans(sandbox, "cicc")[-2][0]
    assert len(get_spans(sandbox, "cicc")) <= 5


@pytest.mark.parametrize(
    "text, status, speculation",
    [
        (SOURCE + "#error stop\n", 1, "guessed"),
        (SOURCE + "int broken(\n", 2, "guessed"),
        (SOURCE + "#ifdef __CUDA_ARCH__\nint broken(\n#endif\n", 1, "guessed"),
        (RENAMED + "#ifdef __CUDA_ARCH__\nint broken(\n#endif\n", 1, "misguessed"),
    ],
    ids=["preprocessor", "front-end", "device", "device-with-new-id"],
)
def test_errors_are_the_plain_compilers(sandbox, text, status, speculation):
    edit_and_build(sandbox, SOURCE, compare=False)
    assert edit_and_build(sandbox, text, status=status) == speculation


def test_random_id_is_never_predicted_or_reused(sandbox):
    edit_and_build(sandbox, SOURCE, "-dc", compare=False)
    assert edit_and_build(sandbox, NO_SYMBOL, "-dc", compare=False) == "misguessed"
    assert edit_and_build(sandbox, NO_SYMBOL + "\n", "-dc", compare=False) is None


def test_speculation_does_not_change_the_cache_keys_of_cicc(sandbox):
    sandbox.write("k.cu", SOURCE + '#ifndef __CUDA_ARCH__\n#include "host.h"\n#endif\n')
    for value in (1, 2):
        sandbox.write("host.h", f"int host={value};\n")
        result = build(sandbox, f"$A nvcc {TWO_ARCHES} -c k.cu")
    assert (sandbox.read_log()[-1]["module-id"], result.hits["device-compile"]) == ("guessed", 2)


@pytest.mark.parametrize("mode", ["-ptx", "-optix-ir"])
def test_id_that_is_never_written_does_not_prevent_caching(sandbox, mode):
    sandbox.write("k.cu", SOURCE)
    assert_rebuilds(sandbox, f"$A nvcc -arch=sm_80 {mode} k.cu -o k.o", "sed -i s/111/222/ k.cu")


@pytest.mark.parametrize("setting", [{"ARCHMUX_DISABLE": "early-device"}, {"ARCHMUX_KEEP_GOING": "1"}])
def test_setting_disables_speculation(sandbox, setting):
    edit_and_build(sandbox, SOURCE, compare=False)
    assert edit_and_build(sandbox, KERNEL_EDIT, **setting) is None
