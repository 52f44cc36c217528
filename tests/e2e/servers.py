"""Remote Execution API servers, in a network namespace where nothing else can reach them."""

import contextlib
import itertools
import subprocess
import sys
from pathlib import Path

from harness import ROOT, wait_until


class Network:
    def __init__(self):
        script = "ip link set lo up && echo up && exec cat"
        self.holder = subprocess.Popen(
            ["unshare", "-rn", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self.holder.stdout.readline() == b"up\n"
        self.prefix = ["nsenter", "-t", str(self.holder.pid), "-U", "-n", "--preserve-credentials"]
        self.ports = itertools.count(20000)

    def close(self):
        self.holder.communicate()

    def is_listening(self, port):
        tables = "".join(path.read_text() for path in Path(f"/proc/{self.holder.pid}/net").glob("tcp*"))
        return any(
            line.split()[1].endswith(f":{port:04X}") and line.split()[3] == "0A"
            for line in tables.splitlines()
        )

    @contextlib.contextmanager
    def run_server(self, get_command):
        port = next(self.ports)
        process = subprocess.Popen([*self.prefix, *map(str, get_command(port))])
        try:
            wait_until(lambda: process.poll() is not None or self.is_listening(port))
            assert process.poll() is None
            process.url = f"grpc://127.0.0.1:{port}"
            yield process
        finally:
            process.kill()
            process.wait()

    def run_worker(self, directory):
        return self.run_server(lambda port: [ROOT / "tests/worker.sh", directory, port, "--jobs", 6])

    def run_strict_server(self, directory, *behaviors):
        return self.run_server(
            lambda port: [sys.executable, ROOT / "tests/e2e/strict_server.py", directory, port, *behaviors]
        )
