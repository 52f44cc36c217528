"""The `sandbox` fixture, and the selection of tests.

ARCHMUX_TEST_VARIANTS=all adds the cases that are marked `variant`, ARCHMUX_TEST_SHARD=INDEX/COUNT selects one of
COUNT disjoint subsets, and ARCHMUX_TEST_HEADERS=real gives every test the toolkits' own headers.
"""

import os
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("edits", "harness")

from harness import CUDA_VERSION, TOOLCHAINS, USES_REAL_HEADERS, Sandbox

# A shell's background job, and one under nohup, would make its children ignore these.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGQUIT, signal.SIGHUP):
    signal.signal(number, signal.SIG_DFL)


def pytest_configure(config):
    config.addinivalue_line("markers", "variant: repeats a default test's behaviour with other values")
    config.addinivalue_line("markers", "real_headers: nvcc always includes the toolkit's cuda_runtime.h")


def pytest_collection_modifyitems(config, items):
    selected = list(items)
    if os.environ.get("ARCHMUX_TEST_VARIANTS") != "all":
        selected = [item for item in items if not item.get_closest_marker("variant")]
    shard_number, shard_count = map(int, os.environ.get("ARCHMUX_TEST_SHARD", "1/1").split("/"))
    assert 1 <= shard_number <= shard_count, f"ARCHMUX_TEST_SHARD: {shard_number} is not in 1..{shard_count}"
    selected = selected[shard_number - 1 :: shard_count]
    config.hook.pytest_deselected(items=list(set(items) - set(selected)))
    items[:] = selected


@pytest.fixture
def sandbox(request):
    nvcc = TOOLCHAINS / f"cuda-{CUDA_VERSION}/bin/nvcc"
    assert nvcc.exists(), "run deploy/setup.sh test"
    uses_real_headers = USES_REAL_HEADERS or bool(request.node.get_closest_marker("real_headers"))
    # A socket path has at most 107 bytes.
    with tempfile.TemporaryDirectory(prefix="e2e", dir="/tmp") as root:
        instance = Sandbox(Path(root), nvcc, uses_real_headers)
        yield instance
        instance.daemon.stop()
        instance.prefix = []
        instance.run("archmuxctl stop", ARCHMUX_SOCKET=f"{root}/archmux/daemon-4.sock")
