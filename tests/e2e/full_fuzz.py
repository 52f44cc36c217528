"""Runs each libFuzzer target, with seeds that the real tools generate from the other tests' inputs."""

import os
import subprocess

import pytest
import wire
from clang import BARE_HIP, CUDA19, KERNEL as HIP_KERNEL, OPENMP_AMD, OPENMP_SUM
from edits import list_cache_entries
from harness import TWO_ARCHES, ROOT

SECONDS = os.environ.get("ARCHMUX_TEST_FUZZ_SECONDS", "20")


def capture_stderr(sandbox, commands):
    return [sandbox.run(command).stderr.replace(bytes(sandbox.temp), b"/t") for command in commands]


def get_nvcc_listings(sandbox):
    unit = (ROOT / "tests/unit/nvcc_listing.h").read_bytes().split(b'R"(')[1].split(b')";')[0]
    return [
        unit,
        *capture_stderr(
            sandbox,
            [
                f"nvcc --dryrun {TWO_ARCHES} {mode} k.cu"
                for mode in ("-MD -g -c", "-dc -dlto", "-ptx", "-lib", "-rdc=true")
            ],
        ),
    ]


def get_clang_listings(sandbox):
    sandbox.write("k.hip", HIP_KERNEL)
    sandbox.write("o.c", OPENMP_SUM)
    commands = [
        f"{BARE_HIP} -O2 -MD -c k.hip",
        f"{BARE_HIP} -fgpu-rdc k.hip",
        f"{CUDA19} -c k.cu",
        f"{OPENMP_AMD} o.c",
    ]
    return capture_stderr(sandbox, [f"{command} -###" for command in commands])


def get_frames(sandbox):
    listing = {"listing": get_nvcc_listings(sandbox)[0], "scratch": b"/t", "early_host": True}
    hello = {"hello": {"protocol": wire.PROTOCOL}}
    ends = [{"step_ended": {"step": step, "succeeded": True}} for step in (2, 0, 1)]
    sessions = [
        [
            hello,
            {"acquire": {}},
            {"expand": listing},
            *ends,
            {"step_returned": {"step": 4, "cause": "KILLED"}},
            {"finished": {}},
        ],
        [
            hello,
            {
                "expand": {
                    **listing,
                    "resumption": {"succeeded": [0], "failed": [3], "running": [{"step": 2}]},
                }
            },
            *ends,
        ],
        [{"hits": 1}, hello, {"acquire": {"is_running": True}}, {"token_seen": {}}, {"ping": {}}],
    ]
    return [
        b"".join(wire.encode_frame(wire.pb.ToDaemon(**message)) for message in session)
        for session in sessions
    ]


def get_diagnostics(sandbox):
    sandbox.write("w.cu", '#warning w\n__global__ void k(){int unused; asm("bogus;");}\n')
    return capture_stderr(
        sandbox, [f"nvcc {TWO_ARCHES} -Xptxas -v -c w.cu", f"{CUDA19} -Wall -fcolor-diagnostics -c w.cu"]
    )


def get_intermediate_files(sandbox, *patterns):
    sandbox.check_output("nvcc -arch=sm_80 --keep -MD -MP -c k.cu")
    return [path.read_bytes()[-30_000:] for pattern in patterns for path in sandbox.work.glob(pattern)]


def get_cache_entries(sandbox):
    sandbox.check_output("archmux nvcc -arch=sm_80 -ptx k.cu")
    return [b"a\x001\x00b", *(path.read_bytes() for path in list_cache_entries(sandbox))]


SEEDS = {
    "nvcc-listing": get_nvcc_listings,
    "clang-listing": get_clang_listings,
    "shell": lambda sandbox: [line[3:] for line in get_nvcc_listings(sandbox)[1].splitlines()]
    + [b'a \'$b\' "${c}\\"" `d` ~'],
    "options-files": lambda _: [
        b'-t4 -MD -MT "a b" -o k.o\r\n--options-file=f,g -Xcompiler -v',
        b"--threads 0 -M -MF d",
    ],
    "depfiles": lambda sandbox: get_intermediate_files(sandbox, "*.d", "*.cpp1.ii"),
    "diagnostics": get_diagnostics,
    "makeflags": lambda _: [
        rb"ks -j3 --jobserver-auth=3,4 --jobserver-auth=fifo:/a\ b -- X=\ -j9",
        b"--jobs 4 -Cdir",
    ],
    "frames": get_frames,
    "cache-entries": get_cache_entries,
    "tool-outputs": lambda sandbox: get_intermediate_files(
        sandbox, "*.o", "*.fatbin.c", "*.stub.c", "*.cudafe1.cpp"
    ),
}


@pytest.mark.parametrize("target", SEEDS)
def test_fuzz(sandbox, target):
    for number, seed in enumerate(SEEDS[target](sandbox)):
        sandbox.write(f"corpus/{number}", seed)
    findings = ROOT / "build/fuzz/finding-"
    options = [
        "-seed=1",
        f"-max_total_time={SECONDS}",
        "-timeout=10",
        "-max_len=30000",
        f"-artifact_prefix={findings}",
    ]
    environment = {**os.environ, "ARCHMUX_FUZZ": target}
    result = subprocess.run(
        [ROOT / "build/fuzz/bin/fuzz", *options, sandbox.work / "corpus"],
        env=environment,
        capture_output=True,
    )
    report = result.stderr.decode(errors="replace")
    assert result.returncode == 0, report[-5000:]
    print(target, report.splitlines()[-1])
