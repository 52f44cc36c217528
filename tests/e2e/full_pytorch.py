"""PyTorch's recipe. The package is large, so only the stage `pytorch` runs this."""

from pathlib import Path

from harness import TOOLCHAINS

# A build for CPUs cannot link an extension, so this calls the part that compiles one.
COMPILE = """
import os, sys
from torch.utils import cpp_extension as extension
extension.CUDA_HOME = sys.argv[1]
os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0;8.6"
extension._write_ninja_file_and_compile_objects(
    sources=["k.cu"], objects=[os.path.abspath("k.o")], cflags=[], post_cflags=[], cuda_cflags=[],
    cuda_post_cflags=extension.COMMON_NVCC_FLAGS + extension._get_cuda_arch_flags(), cuda_dlink_post_cflags=None,
    sycl_cflags=None, sycl_post_cflags=None, sycl_dlink_post_cflags=None,
    build_directory=".", verbose=True, with_cuda=True, with_sycl=False)
"""


def test_pytorch_extension(sandbox):
    sandbox.write("compile.py", COMPILE)
    sandbox.check_output(
        f"{TOOLCHAINS}/pytorch/bin/python compile.py {Path(sandbox.nvcc).parents[1]}",
        PYTORCH_NVCC="archmux nvcc",
    )
    assert sandbox.get_stats()["requests"]["expanded"] == 1 and "k.o" in sandbox.read_files()
