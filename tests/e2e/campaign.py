"""Injects random faults into real builds. Run it in a mount namespace of its own, since it fills disks.

Usage: campaign.py SEED FAULTS. The seed fixes the faults and the pauses; what they hit depends on timing.
"""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import wire
from clang import BARE_HIP, PRELUDE
from harness import (
    BIN,
    CUDA_VERSION,
    TWO_ARCHES,
    TIMEOUT,
    TOOLCHAINS,
    Sandbox,
    mask_random_values,
    wait_until,
)

COMPILERS = {
    "a.cu": f"nvcc {TWO_ARCHES}",
    "b.hip": f"{BARE_HIP} -O2 -Wall",
    "c.hip": f"{BARE_HIP} -O2",
    "d.c": "gcc -O2",
    "e.hip": BARE_HIP,
}
NEW_TOOLS = TOOLCHAINS / "build-tools/bin"
SLOT_COUNT = 2
# Longer than the launcher's timeout of 6 s.
DAEMON_STALL_SECONDS = 8
# Longer than the 4 s for which an identical step waits for a stopped one.
STEP_STALL_SECONDS = 5
# A stall takes several seconds, so only one build in this many may have them.
STALL_PERIOD = 8
BUILDS = ["ninja -k0 -j3", "make -k -j3", f"{NEW_TOOLS}/make -k -j4"]


def get_source(name, variant):
    if name.endswith(".c"):
        return f"int {name[0]}(int x){{return x*{variant};}}\n"
    kernel = f"__global__ void {name[0]}(int*p){{int unused;*p={variant};}}\n"
    return kernel if name.endswith(".cu") else PRELUDE + kernel


def get_name_and_parent(pid):
    name, fields = Path(f"/proc/{pid}/stat").read_text().split("(", 1)[1].rsplit(")", 1)
    return name, int(fields.split()[1])


def is_in_step(pid):
    while pid > 1:
        name, pid = get_name_and_parent(pid)
        if name.removeprefix("step-guard").isdigit():
            return True
    return False


class Campaign:
    def __init__(self, root, seed):
        self.random = random.Random(seed)
        self.counts = Counter()
        self.undo = []
        self.disks = {"cache": root / "home-cache", "state": root / "state"}
        for disk in self.disks.values():
            self.mount(disk)
        self.sandbox = sandbox = Sandbox(root, TOOLCHAINS / f"cuda-{CUDA_VERSION}/bin/nvcc")
        sandbox.start_daemon(SLOT_COUNT)
        self.disks.update(scratch=sandbox.temp, output=sandbox.work / "out")
        for name in ("scratch", "output"):
            self.mount(self.disks[name])
        self.install()
        sandbox.env["PATH"] = f"{root}/installed/bin:{sandbox.env['PATH']}"
        rules = {
            f"out/{name}.o": f"$$A {cc} -c {name} -o out/{name}.o 2>{root}/{name}.err"
            for name, cc in COMPILERS.items()
        }
        sandbox.write(
            "Makefile",
            f"all: {' '.join(rules)}\n" + "".join(f"{out}:\n\t{cc}\n" for out, cc in rules.items()),
        )
        sandbox.write(
            "build.ninja",
            "rule cc\n command = $cc\n"
            + "".join(f"build {out}: cc\n cc = {cc}\n" for out, cc in rules.items()),
        )
        self.expected, self.messages = {}, {}
        for variant in (2, 3):
            self.write_sources(variant)
            sandbox.check_output("make -j2", A="")
            self.expected[variant] = self.read_objects()
            self.write_sources(variant)
            sandbox.check_output("make -j2", A="archmux")
            self.messages[variant] = self.read_errors()

    @staticmethod
    def mount(path):
        path.mkdir(exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "none", path], check=True)

    def install(self):
        """As a package manager does: each file by a rename."""
        for path in [BIN / "archmux", *BIN.parent.glob("lib/archmux/*")]:
            target = self.sandbox.root / "installed" / path.relative_to(BIN.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copy(path, f"{target}.new")).rename(target)

    def write_sources(self, variant):
        for name in COMPILERS:
            self.sandbox.write(name, get_source(name, variant))
        for path in self.disks["output"].iterdir():
            path.unlink()

    def read_objects(self):
        return {path.name: mask_random_values(path.read_bytes()) for path in self.disks["output"].glob("*.o")}

    def read_errors(self):
        return {name: (self.sandbox.root / f"{name}.err").read_bytes() for name in COMPILERS}

    def choose_process(self, predicate):
        found = []
        for pid in self.sandbox.list_processes():
            with contextlib.suppress(OSError):
                found += [pid] if predicate(pid) else []
        if not found:
            raise ProcessLookupError
        return self.random.choice(found)

    def choose_launcher(self):
        return self.choose_process(lambda pid: get_name_and_parent(pid)[0] == "archmux")

    def choose_step(self):
        return self.choose_process(is_in_step)

    def schedule_undo(self, action, max_delay=0.6):
        self.undo.append((time.monotonic() + self.random.uniform(0, max_delay), action))

    def stall_process(self, pid, seconds):
        os.kill(pid, signal.SIGSTOP)
        self.undo.append((time.monotonic() + seconds, lambda: os.kill(pid, signal.SIGCONT)))

    def flood_daemon(self):
        messages = wire.encode_frame(wire.pb.ToDaemon(remote_use={})) * 5000
        # A daemon that is stopped or out of descriptors does not read.
        with contextlib.suppress(ConnectionError, BlockingIOError):
            for _ in range(20):
                with wire.connect(self.sandbox.daemon.socket) as connection:
                    connection.send(messages, socket.MSG_DONTWAIT)

    def remove_launcher_records(self):
        self.random.choice(
            [*(self.sandbox.root / "archmux").glob("budget-*"), self.sandbox.root / "none"]
        ).unlink()

    def count_running_commands(self):
        """A step and an unsplit command each run under one guard process, which is a launcher's child."""
        guards = []
        for pid in self.sandbox.list_processes():
            with contextlib.suppress(OSError):
                name, parent = get_name_and_parent(pid)
                if name.startswith("step-guard") and get_name_and_parent(parent)[0] == "archmux":
                    guards += [] if is_in_step(parent) else [pid]
        # A guard that has ended during the scan may have passed its slot to another.
        return len(set(guards) & set(self.sandbox.list_processes()))

    def check_concurrency_without_daemon(self):
        """Builds while the daemon is stalled, with no other fault that could free a slot."""
        sandbox, variant = self.sandbox, self.random.choice(list(self.expected))
        self.write_sources(variant)
        process = sandbox.start("make -j5", {"A": "archmux", "ARCHMUX_CACHE": "off"})
        wait_until(lambda: self.count_running_commands() > 0 or process.poll() is not None)
        time.sleep(self.random.uniform(0, 0.5))
        self.stall_process(sandbox.daemon.process.pid, DAEMON_STALL_SECONDS)
        while process.poll() is None or self.undo:
            # Once the daemon resumes, one plan may get new grants before another has declared its step.
            limit = SLOT_COUNT if self.undo else 2 * SLOT_COUNT
            running_count = self.count_running_commands()
            assert running_count <= limit, f"{running_count} commands run on {SLOT_COUNT} slots"
            self.undo_until(time.monotonic())
            time.sleep(0.02)
        assert process.returncode == 0 and self.read_objects() == self.expected[variant], self.read_errors()
        self.counts.update(["stall the daemon"])

    def pause_process(self, pid):
        os.kill(pid, signal.SIGSTOP)
        self.schedule_undo(lambda: os.kill(pid, signal.SIGCONT))

    def fill_disk(self, disk):
        filler = self.disks[disk] / "filler"
        info = os.statvfs(self.disks[disk])
        with open(filler, "ab") as file, contextlib.suppress(OSError):
            free_bytes = self.random.choice([0, 0, 8192, 1 << 20])
            os.posix_fallocate(file.fileno(), file.tell(), info.f_bavail * info.f_frsize - free_bytes)
        self.schedule_undo(filler.unlink)

    def flip_bits(self, paths):
        files = [path for path in paths if path.is_file() and path.stat().st_size and path.name != "filler"]
        if not files:
            raise FileNotFoundError
        with open(self.random.choice(files), "r+b", buffering=0) as file:
            for _ in range(4):
                offset = self.random.randrange(max(os.fstat(file.fileno()).st_size, 1))
                byte = os.pread(file.fileno(), 1, offset) or b"0"
                os.pwrite(file.fileno(), bytes([byte[0] ^ 1 << self.random.randrange(8)]), offset)

    def get_running_daemon(self):
        if self.sandbox.daemon.process.poll() is not None:
            raise ProcessLookupError
        return self.sandbox.daemon.process

    def terminate_daemon(self, number):
        daemon = self.get_running_daemon()
        daemon.send_signal(number)
        daemon.send_signal(signal.SIGCONT)
        assert daemon.wait(TIMEOUT) in (0, -signal.SIGKILL)
        self.schedule_undo(lambda: self.sandbox.start_daemon(SLOT_COUNT))

    def upgrade(self):
        self.install()
        self.terminate_daemon(signal.SIGTERM)

    def limit_daemon_descriptors(self):
        pid = self.get_running_daemon().pid
        # It blocks signals while it starts, and would refuse to start without descriptors.
        if f"SigBlk:\t{0:016}" not in Path(f"/proc/{pid}/status").read_text():
            raise ProcessLookupError
        soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (self.random.randrange(4, 30), hard))
        self.schedule_undo(lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE, (hard, hard)))

    def remove_scratch(self):
        directories = list(self.sandbox.temp.glob("archmux-*"))
        if not directories:
            raise FileNotFoundError
        shutil.rmtree(self.random.choice(directories), ignore_errors=True)

    def get_faults(self, allows_fatal):
        """A fatal fault may fail a build, since it would fail the plain compiler's too."""

        def kill_step_once():
            os.kill(self.choose_step(), signal.SIGKILL)
            del faults["kill a step"]

        def limit_launcher_descriptors():
            resource.prlimit(
                self.choose_launcher(), resource.RLIMIT_NOFILE, (self.random.randrange(12, 24), 1024)
            )

        faults = {
            "kill the daemon": lambda: self.terminate_daemon(signal.SIGKILL),
            "restart the daemon": lambda: self.terminate_daemon(signal.SIGTERM),
            "upgrade": self.upgrade,
            "stop the daemon": lambda: self.pause_process(self.get_running_daemon().pid),
            "limit the daemon's descriptors": self.limit_daemon_descriptors,
            "remove the socket": self.sandbox.daemon.socket.unlink,
            "stop a launcher": lambda: self.pause_process(self.choose_launcher()),
            "stop a step": lambda: self.pause_process(self.choose_step()),
            "kill a step": kill_step_once,
            "limit a launcher's descriptors": limit_launcher_descriptors,
            "fill the cache's disk": lambda: self.fill_disk("cache"),
            "fill the state's disk": lambda: self.fill_disk("state"),
            "flip bits in the cache": lambda: self.flip_bits(self.disks["cache"].rglob("*")),
            "flip bits in the history": lambda: self.flip_bits(
                [*self.disks["state"].glob("*.sqlite"), *self.disks["state"].glob("*-wal")]
            ),
            "remove a scratch directory": self.remove_scratch,
            "flood the daemon": self.flood_daemon,
            "remove the launchers' records": self.remove_launcher_records,
        }
        if self.counts["builds"] % STALL_PERIOD == STALL_PERIOD // 2:
            faults["stall the daemon"] = lambda: self.stall_process(
                self.get_running_daemon().pid, DAEMON_STALL_SECONDS
            )
            faults["stall a step"] = lambda: self.stall_process(self.choose_step(), STEP_STALL_SECONDS)
        fatal_faults = {
            "kill a launcher": lambda: os.kill(
                self.choose_launcher(), self.random.choice([signal.SIGKILL, signal.SIGTERM])
            ),
            "kill steps repeatedly": lambda: os.kill(
                self.choose_step(), self.random.choice([signal.SIGKILL, signal.SIGTERM])
            ),
            "fill the scratch disk": lambda: self.fill_disk("scratch"),
            "fill the output disk": lambda: self.fill_disk("output"),
        }
        faults.update(fatal_faults if allows_fatal else {})
        return faults, set(fatal_faults)

    def undo_until(self, now):
        due, self.undo = [a for when, a in self.undo if when <= now], [u for u in self.undo if u[0] > now]
        for action in due:
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                action()

    def build_under_faults(self, command):
        faults, fatal_faults = self.get_faults(self.random.random() < 0.5)
        process = self.sandbox.start(command, {"A": "archmux"}, stderr=subprocess.STDOUT)
        deadline, injected_faults = time.monotonic() + TIMEOUT / 5, []
        while process.poll() is None:
            assert time.monotonic() < deadline, f"{command} hangs after {injected_faults}"
            time.sleep(self.random.uniform(0, 0.2))
            self.undo_until(time.monotonic())
            name = self.random.choice([*faults, *sorted(fatal_faults & set(faults)) * 2])
            # A fault that has no target is not counted.
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                if len(injected_faults) < 25 and process.poll() is None:
                    faults[name]()
                    injected_faults.append(name)
        self.undo_until(float("inf"))
        self.counts.update(injected_faults)
        return (
            process.returncode,
            process.stdout.read(),
            injected_faults,
            bool(fatal_faults & set(injected_faults)),
        )

    def run_round(self):
        if self.counts["builds"] % STALL_PERIOD == 0:
            self.check_concurrency_without_daemon()
        sandbox, variant, command = (
            self.sandbox,
            self.random.choice(list(self.expected)),
            self.random.choice(BUILDS),
        )
        if self.random.random() < 0.7:
            sandbox.check_output("archmuxctl cache --clear")
        self.write_sources(variant)
        (sandbox.root / "log").write_text("")
        status, output, injected_faults, may_fail = self.build_under_faults(command)
        context = f"{command} after {injected_faults}: {output.decode()[-300:]} {[text[-300:] for text in self.read_errors().values()]} {sandbox.read_log()}"
        wait_until(lambda: sandbox.list_processes() == [])
        actual_objects, expected = self.read_objects(), self.expected[variant]
        assert b"jobserver" not in output, context
        assert [name for name in actual_objects if actual_objects[name] != expected[name]] == [], context
        assert (
            (may_fail and (b"FAILED" in output or b"***" in output)) if status else actual_objects == expected
        ), context
        if not may_fail and all(
            line["outcome"] != "passed-through" or line["reason"] == "other-compiler"
            for line in sandbox.read_log()
        ):
            assert self.read_errors() == self.messages[variant], context
        self.counts.update(builds=1, **{"failed builds": int(status != 0)})
        self.counts.update(f"compiles {line['outcome']}" for line in sandbox.read_log())
        self.check_recovery(variant, context)

    def check_recovery(self, variant, context):
        sandbox = self.sandbox
        assert sandbox.daemon.process.poll() is None, context
        wait_until(
            lambda: sandbox.run("archmuxctl status").status == 0 and sandbox.get_status()["requests"] == []
        )
        assert (sandbox.get_status()["running"], sandbox.get_status()["memory_held"]) == (0, 0), context
        # A directory that has lost its lock is removed only once it is old.
        for directory in sandbox.temp.glob("archmux-*"):
            os.utime(directory, (0, 0))
        self.write_sources(variant)
        (sandbox.root / "log").write_text("")
        sandbox.check_output(
            f"make -j2; ARCHMUX_CACHE=off archmux {BARE_HIP} -c e.hip -o ../e.o", A="archmux"
        )
        context += f"; then {self.read_errors()} {sandbox.read_log()}"
        assert self.read_objects() == self.expected[variant], context
        assert self.read_errors() == self.messages[variant], context
        assert list(sandbox.temp.glob("archmux-*")) == [], context

    def count_injected_faults(self):
        return sum(
            count for name, count in self.counts.items() if "builds" not in name and "compiles" not in name
        )


def main(seed, fault_count):
    with tempfile.TemporaryDirectory(prefix="e2e", dir="/tmp") as root:
        subprocess.run(["mount", "--bind", root, root], check=True)
        try:
            campaign = Campaign(Path(root), seed)
            try:
                while campaign.count_injected_faults() < fault_count:
                    campaign.run_round()
            finally:
                campaign.sandbox.daemon.process.kill()
        finally:
            subprocess.run(["umount", "--lazy", root], check=True)
    print(
        json.dumps(
            {"faults": campaign.count_injected_faults(), **dict(sorted(campaign.counts.items()))}, indent=1
        )
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
