"""The depfile that archmux writes is identical to nvcc's."""

import pytest
from harness import TWO_ARCHES, KERNEL

SOURCE = """
#if __CUDA_ARCH__ == 860
#include "only 86.h"
#endif
#ifndef __CUDA_ARCH__
#include "host#$.h"
#endif
#include <system.h>
"""


@pytest.mark.parametrize(
    "options",
    [
        "-c -MD -MP -MT 'a b'",
        "-c -MMD -o 'out/x y.o'",
        "-c -MMD -MP -odir out -MF deps",
        "-fatbin -MMD",
        "-M -MT core/k.o -o deps",
        "-MM -MP -MF deps -odir out",
    ],
)
def test_depfile_is_the_union_of_all_passes(sandbox, options):
    sandbox.write("k.cu", SOURCE + KERNEL)
    for name in ["only 86.h", "host#$.h", "system/system.h", "out/keep"]:
        sandbox.write(name, "\n")
    files = sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -isystem system {options} k.cu").files
    (depfile,) = [file[2] for name, file in files.items() if name.endswith((".d", "deps"))]
    assert rb"only\ 86.h" in depfile and b"host#$.h" in depfile


def test_each_input_has_its_own_depfile(sandbox):
    sandbox.write("b.cu", '#include "b.h"\n__global__ void b(){}\n')
    sandbox.write("b.h", "\n")
    files = sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -MMD -c k.cu b.cu").files
    assert b"b.h" in files["b.d"][2] and b"b.h" not in files["k.d"][2]


def test_line_directives(sandbox):
    sandbox.write("k.cu", '#line 1 "made up.y"\n#line 7 "later.y"\n#line 1 "back\\\\slash.y"\n' + KERNEL)
    assert (
        rb"made\ up.y"
        in sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -MMD -c k.cu").files["k.d"][2]
    )


def test_source_with_crlf_and_a_byte_order_mark(sandbox):
    sandbox.write("k.cu", b'\xef\xbb\xbf#include "h.h"\r\n' + KERNEL.encode())
    sandbox.write("h.h", b"\xef\xbb\xbf\r\n")
    assert b"h.h" in sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -MMD -c k.cu").files["k.d"][2]
