"""Generates the fixture in state-0.3.0. The argument is the path of archmuxd 0.3.0."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import wire
from harness import wait_until

FIXTURE = Path(__file__).resolve().parent / "state-0.3.0"
RELEASED_PROTOCOL = 3
MIB = 1 << 20
EXPAND = {"listing": (FIXTURE / "dry-run.txt").read_bytes(), "scratch": b"/t", "early_host": True}
SPLIT_COMMAND = {
    "label": b"nvcc k.cu",
    "directory": b"/build",
    "source": b"/src/k.cu",
    "output": b"/build/k.o",
}
WHOLE_COMMAND = {
    "label": b"g++ h.cc",
    "directory": b"/build",
    "source": b"/src/h.cc",
    "output": b"/build/h.o",
}
WHOLE_COMMAND_USAGE = {"cpu_ms": 7000, "peak_memory": 700 * MIB}


def get_step_usage(step):
    """Returns values that differ for each `step`, so that a lookup of the wrong history entry shows."""
    return {"cpu_ms": 100 * (step + 1), "peak_memory": 10 * (step + 1) * MIB}


def synchronize(launcher):
    """Waits until the daemon has handled all messages of `launcher`. Returns the steps that it has granted."""
    launcher.send(ping={})
    steps = []
    while not (message := launcher.receive()).HasField("pong"):
        steps += [message.start.step] if message.HasField("start") else []
    return steps


def simulate_launchers(socket_path, protocol, whole_command_usage):
    def connect_launcher(command, whole_command):
        launcher = wire.Peer(wire.connect(socket_path))
        launcher.send_hello(protocol=protocol, build=1, job_limit=4, **command)
        launcher.send(acquire={"whole_command": whole_command})
        assert launcher.receive().HasField("acquired")
        return launcher

    def finish_request(launcher, **fields):
        launcher.send(finished=fields)
        # The daemon closes the connection on any message after `finished`.
        launcher.send(ping={})
        assert launcher.receive() is None

    launcher = connect_launcher(SPLIT_COMMAND, False)
    launcher.send(expand=EXPAND)
    while steps := synchronize(launcher):
        for step in steps:
            launcher.send(step_ended={"step": step, "succeeded": True, "usage": get_step_usage(step)})
    launcher.send(hits=5)
    launcher.send(remote_use={"hits": 2, "misses": 3, "bytes_sent": 4096})
    # Enumerators by number: PREDICTED, HOST_FLAG and TIME_MACRO, and below OTHER_COMPILER.
    finish_request(launcher, succeeded=True, bound_late=1, module_id=1, plain_order=[40], uncached=60)
    finish_request(
        connect_launcher(WHOLE_COMMAND, True), succeeded=True, unsplit=3, usage=whole_command_usage
    )


def generate_fixture(daemon_path):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        with subprocess.Popen(
            [daemon_path, "--config", FIXTURE / "archmuxd.toml"], cwd=root, env={}
        ) as daemon:
            try:
                wait_until((root / "daemon.sock").exists)
                simulate_launchers(root / "daemon.sock", RELEASED_PROTOCOL, WHOLE_COMMAND_USAGE)
            finally:
                daemon.terminate()
        (root / "state/archmuxd.log").unlink()
        shutil.copytree(root / "state", FIXTURE / "state")


if __name__ == "__main__":
    generate_fixture(Path(sys.argv[1]).resolve())
