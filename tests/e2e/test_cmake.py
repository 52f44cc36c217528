"""The example project, through real build tools."""

import pytest
from harness import ROOT, variant

EXAMPLE = ROOT / "docs/examples"
CONFIGURE = f"cmake -S {EXAMPLE} -B build '-DCMAKE_CUDA_ARCHITECTURES=80-real;86' -DCMAKE_BUILD_TYPE=Release"


@pytest.mark.parametrize("generator", ["Ninja", variant("Unix Makefiles")])
@pytest.mark.real_headers
def test_example_gives_plain_nvccs_objects(sandbox, generator):
    expected, actual = sandbox.run_plain_and_archmux(
        f"{CONFIGURE} -G '{generator}' -DCMAKE_CUDA_COMPILER_LAUNCHER=$A && cmake --build build -j4"
    )
    objects = [name for name in expected.files if name.endswith(".cu.o")]
    assert (expected.status, actual.status) == (0, 0) and len(objects) == 3
    assert [name for name in objects if actual.files[name] != expected.files[name]] == []
    stats = sandbox.get_stats()
    assert (stats["requests"]["expanded"], stats["early_host"], stats["reasons"]) == (3, {"bound": 3}, {})
    sandbox.check_output("cmake --build build")
    assert sandbox.get_stats()["requests"]["expanded"] == 3


def test_header_of_one_arch_triggers_a_rebuild(sandbox):
    sandbox.write(
        "CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(p CUDA)\nadd_library(k k.cu)\n"
    )
    sandbox.write("k.cu", '#if __CUDA_ARCH__ == 860\n#include "h.h"\n#endif\n')
    sandbox.write("h.h", "\n")
    sandbox.check_output(
        "cmake -GNinja -B build '-DCMAKE_CUDA_ARCHITECTURES=80;86' -DCMAKE_CUDA_COMPILER_LAUNCHER=archmux"
    )
    sandbox.check_output("ninja -C build; ninja -C build; echo 'int v;' >h.h; ninja -C build")
    assert sandbox.get_stats()["requests"]["expanded"] == 2


def test_compiler_detection_with_the_launcher_in_the_environment(sandbox):
    expected, actual = sandbox.run_plain_and_archmux(
        f"CMAKE_CUDA_COMPILER_LAUNCHER=$A {CONFIGURE} -GNinja >/dev/null; cat build/CMakeFiles/*/CMakeCUDACompiler.cmake"
    )
    assert b"CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES" in expected.stdout and actual.stdout == expected.stdout
    assert "archmux nvcc" in sandbox.check_output("ninja -C build -t commands").replace(sandbox.nvcc, "nvcc")
