"""Runs a command with the plain compiler and through archmux, and compares status, output and files."""

import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import stat
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("ARCHMUX_TEST_BIN", ROOT / "build/release/bin"))
IS_SANITIZED = "sanitize" in str(BIN)
TOOLCHAINS = Path(os.environ.get("ARCHMUX_TOOLCHAINS", Path.home() / ".cache/archmux-toolchains"))
CUDA_VERSION = os.environ.get("ARCHMUX_TEST_CUDA", "13.0")
MINIMAL_HEADERS = ROOT / "tests/e2e/minimal_headers"
USES_REAL_HEADERS = os.environ.get("ARCHMUX_TEST_HEADERS") == "real"
TWO_ARCHES = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_86,code=sm_86"
FOUR_ARCHES = " ".join(f"-gencode arch=compute_{arch},code=sm_{arch}" for arch in (75, 80, 86, 89))
KERNEL = "__global__ void k(int*p){*p=1;}\n"
# In seconds. It only detects hangs: no test asserts a speed.
TIMEOUT = 600
# The `uncached` value of a command that runs without a cache, for which the log has no reason.
CACHE_OFF = "cache-off"


def variant(*values, id=None):
    """Returns a parametrized case that runs only with ARCHMUX_TEST_VARIANTS=all."""
    return pytest.param(*values, id=id, marks=pytest.mark.variant)


def mask_random_values(data):
    """Returns `data` with constants for the process ids, random names and times that differ between plain runs."""
    data = re.sub(rb"tmpxft_[0-9a-f]{8}", b"tmpxft_00000000", data)
    data = re.sub(rb"-[0-9a-f]{6}([./-])", rb"-000000\1", data)
    return re.sub(rb"Compile time = [0-9.]+", b"Compile time", data)


def wait_until(condition):
    """Polls `condition`, less often as time passes, since most conditions start a process."""
    start_time = time.monotonic()
    while not condition():
        elapsed = time.monotonic() - start_time
        assert elapsed < TIMEOUT / 10, f"the condition is still false after {TIMEOUT / 10} s"
        time.sleep(min(0.01 + elapsed / 20, 0.25))


def find_processes(pattern, proc_file_name):
    """Returns the ids of the processes whose /proc/PID/`proc_file_name` contains `pattern`."""
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/{proc_file_name}", "rb", buffering=0) as file:
            if pattern.encode() in file.read():
                found.append(pid)
    return found


@dataclass
class Result:
    status: int
    stdout: bytes
    stderr: bytes
    files: dict


def assert_results_equal(actual, expected):
    assert (actual.status, actual.stdout, actual.stderr) == (
        expected.status,
        expected.stdout,
        expected.stderr,
    )
    assert sorted(actual.files) == sorted(expected.files)
    assert [name for name in expected.files if actual.files[name] != expected.files[name]] == []


class Daemon:
    def __init__(self, directory, env, jobs, options):
        directory.mkdir(exist_ok=True)
        self.socket = directory / "daemon.sock"
        self.socket.unlink(missing_ok=True)
        self.process = subprocess.Popen(
            [
                os.environ.get("ARCHMUX_TEST_DAEMON", BIN / "archmuxd"),
                "--socket",
                self.socket,
                "--jobs",
                str(jobs),
                "--state-dir",
                directory / "state",
                *options,
            ],
            env={name: value for name, value in env.items() if name != "TEST_MARK"},
        )
        wait_until(self.socket.exists)

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(TIMEOUT) == 0


class Sandbox:
    """One test's private working directory, TMPDIR, cache and daemon."""

    def __init__(self, root, nvcc, uses_real_headers=USES_REAL_HEADERS):
        self.root = root
        self.nvcc = str(nvcc)
        self.work = root / "work"
        self.temp = root / "temp"
        self.work.mkdir()
        self.temp.mkdir()
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("ARCHMUX_", "NVCC_", "MAKE"))
        }
        self.env.update(
            PATH=f"{BIN}:{nvcc.parent}:{os.environ['PATH']}",
            TMPDIR=str(self.temp),
            XDG_RUNTIME_DIR=str(root),
            XDG_STATE_HOME=str(root / "home-state"),
            XDG_CONFIG_HOME=str(root / "home-config"),
            XDG_CACHE_HOME=str(root / "home-cache"),
            # The tracer is preloaded into a nested launcher too.
            ASAN_OPTIONS="verify_asan_link_order=0",
            ARCHMUX_LOG=str(root / "log"),
            LC_ALL="C",
            TEST_MARK=f"{root}!",
        )
        if not uses_real_headers:
            self.env["NVCC_PREPEND_FLAGS"] = f"-I{MINIMAL_HEADERS}"
        self.daemon = None
        # Arguments that precede each command, for example to enter a namespace.
        self.prefix = []
        self.start_daemon()
        self.write("k.cu", KERNEL)

    def start_daemon(self, jobs=2, options="--ignore-foreign-load"):
        """Replaces the daemon. The default `options` keep concurrent tests from counting as foreign load."""
        if self.daemon:
            self.daemon.stop()
        self.daemon = Daemon(self.root, self.env, jobs, options.split())
        self.env["ARCHMUX_SOCKET"] = str(self.daemon.socket)

    def write(self, name, text, mode=None):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        if mode:
            path.chmod(mode)
        return path

    def build_preload_library(self, name):
        """Compiles preload/`name`.c, once. Returns the library's path."""
        library = self.root / f"{name}.so"
        if not library.exists():
            subprocess.run(
                ["gcc", "-shared", "-fPIC", ROOT / f"tests/e2e/preload/{name}.c", "-o", library], check=True
            )
        return str(library)

    def start(self, command, env=None, **options):
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            **options,
        }
        return subprocess.Popen(
            [*self.prefix, "bash", "-c", command], cwd=self.work, env={**self.env, **(env or {})}, **options
        )

    def wait_for_result(self, process):
        stdout, stderr = process.communicate(timeout=TIMEOUT)
        return Result(
            process.returncode,
            mask_random_values(stdout or b""),
            mask_random_values(stderr or b""),
            self.read_files(),
        )

    def run(self, command, **env):
        return self.wait_for_result(self.start(command, env))

    def check_output(self, command, **env):
        process = self.start(command, env)
        stdout, stderr = process.communicate(timeout=TIMEOUT)
        assert process.returncode == 0, (stdout + stderr).decode(errors="replace")
        return stdout.decode()

    def run_on_terminal(self, command):
        master, slave = pty.openpty()
        process = self.start(
            command, {"TERM": "xterm", "ARCHMUX_DIAGNOSTICS": "raw"}, stdout=slave, stderr=slave
        )
        os.close(slave)
        text = b""
        with open(master, "rb", buffering=0) as terminal:
            try:
                while chunk := terminal.read(4096):
                    text += chunk
            except OSError:
                pass  # A pseudoterminal returns EIO once its last writer has closed it.
        assert process.wait(TIMEOUT) == 0
        return text

    def read_files(self):
        found = {}
        for path in self.work.rglob("*"):
            info = path.lstat()
            contents = mask_random_values(path.read_bytes()) if stat.S_ISREG(info.st_mode) else None
            found[str(path.relative_to(self.work))] = (stat.filemode(info.st_mode), info.st_nlink, contents)
        return found

    def restore_work_directory(self):
        """Restores the files that `run_plain_and_archmux` started from."""
        shutil.rmtree(self.work)
        subprocess.run(["cp", "-a", self.root / "saved", self.work], check=True)

    def run_with_archmux(self, script, **env):
        return self.run(script, **{"ARCHMUX_DIAGNOSTICS": "raw", **env}, A="archmux")

    def run_plain_and_archmux(self, script, **env):
        """Runs `script` twice from the same files. Returns the results with `$A` empty and with `$A` as archmux."""
        shutil.rmtree(self.root / "saved", ignore_errors=True)
        subprocess.run(["cp", "-a", self.work, self.root / "saved"], check=True)
        expected = self.run(script, **env, A="")
        self.restore_work_directory()
        # clang leaves crash reproducers, and clang 15 empty directories.
        self.plain_temporary_files = [
            name for name in self.list_temporary_files() if not name.startswith("tmpxft")
        ]
        shutil.rmtree(self.temp)
        self.temp.mkdir()
        return expected, self.run_with_archmux(script, **env)

    def assert_matches_compiler(
        self, script, outcome="expanded", status=0, hit_count=0, uncached=None, **env
    ):
        """Compares `script` through archmux, from an empty cache, with the plain compiler. Returns archmux's result.

        Each use of `$A` must have `outcome`, which is `expanded` or a reason for passing through, except for
        `hit_count` whole-command hits. A successful expanded script is also checked by `assert_warm_run`, with
        `uncached`. The daemon's counters and the log describe only the first run.
        """
        self.check_output("archmuxctl stats --zero && archmuxctl cache --clear")
        log_length = len(self.read_log())
        expected, actual = self.run_plain_and_archmux(script, **env)
        assert expected.status == status, expected.stderr.decode()
        assert_results_equal(actual, expected)
        stats, miss_count = self.get_stats(), script.count("$A ") - hit_count
        assert stats["requests"]["cached"] == hit_count
        if outcome == "expanded":
            assert (stats["requests"]["expanded"], stats["reasons"]) == (miss_count, {})
            assert len(self.list_temporary_files()) <= len(self.plain_temporary_files)
            assert not any(name.startswith("archmux") for name in self.list_temporary_files())
        else:
            assert (stats["requests"]["expanded"], stats["reasons"]) == (0, {outcome: miss_count})
        if outcome == "expanded" and status == 0:
            self.assert_warm_run(script, expected, self.read_log()[log_length:], uncached, env)
        return actual

    def assert_warm_run(self, script, expected, cold_log, uncached, env):
        """Runs `script` again under a second daemon, and compares it with `expected`.

        `cold_log` has the first run's log entries. `uncached` is the reason why none of them was stored, None if all
        were, or a list with one such value for each entry. A stored command must be a hit, and any other expanded.
        """
        reasons = uncached if isinstance(uncached, list) else [uncached] * len(cold_log)
        logged_reasons = [None if reason == CACHE_OFF else reason for reason in reasons]
        assert cold_log and [entry.get("uncached") for entry in cold_log] == logged_reasons
        self.restore_work_directory()
        directory = self.root / "second"
        (directory / "log").unlink(missing_ok=True)
        daemon = Daemon(directory, self.env, 2, ["--ignore-foreign-load"])
        try:
            actual = self.run_with_archmux(
                script, **env, ARCHMUX_SOCKET=str(daemon.socket), ARCHMUX_LOG=str(directory / "log")
            )
        finally:
            daemon.stop()
        assert_results_equal(actual, expected)
        outcomes = [entry["outcome"] for entry in self.read_log("second/log")]
        assert outcomes == ["expanded" if reason else "cached" for reason in reasons]

    def get_stats(self):
        return json.loads(self.check_output("archmuxctl stats --json"))

    def get_status(self):
        return json.loads(self.check_output("archmuxctl status --json"))

    def get_plan(self, command, **env):
        return json.loads(self.check_output(f"archmuxctl plan --json -- {command}", **env))

    def read_log(self, name="log"):
        path = self.root / name
        lines = path.read_text().splitlines() if path.exists() else []
        return [dict(field.split("=") for field in line.split(" command=")[0].split()[1:]) for line in lines]

    def list_temporary_files(self):
        return [path.name for path in self.temp.iterdir()]

    def list_processes(self):
        return find_processes(self.env["TEST_MARK"], "environ")

    def measure_compiler_memory(self):
        """Returns the resident bytes of each compiler process that two consecutive scans of /proc find."""

        def scan_processes():
            found = {}
            for pid in self.list_processes():
                with contextlib.suppress(OSError):
                    name, fields = Path(f"/proc/{pid}/stat").read_text().split("(", 1)[1].rsplit(")", 1)
                    if name in ("cicc", "ptxas", "cudafe++", "cc1plus"):
                        found[pid] = int(fields.split()[21]) * os.sysconf("SC_PAGESIZE")
            return found

        first = scan_processes()
        return [resident for pid, resident in scan_processes().items() if pid in first]

    def measure_peaks(self, command, **env):
        """Runs `command`. Returns the peak number of compiler processes and their peak resident bytes."""
        env["LD_PRELOAD"] = self.build_preload_library("slow_start")
        with tempfile.TemporaryFile() as errors:
            process = self.start(command, env, stdout=subprocess.DEVNULL, stderr=errors)
            count = memory = 0
            while process.poll() is None:
                tools = self.measure_compiler_memory()
                count, memory = max(count, len(tools)), max(memory, sum(tools))
                time.sleep(0.04)
            errors.seek(0)
            assert (process.returncode, re.findall(rb".*(?:jobserver|rror).*", errors.read())) == (0, [])
        return count, memory

    def get_wait_reasons(self):
        return {step["waits_for"] for request in self.get_status()["requests"] for step in request["waiting"]}

    def write_host_compiler(self, pattern, action):
        """Writes a g++ wrapper that first runs `action` if its arguments match `pattern`. Returns -ccbin for it."""
        path = self.root / "host" / "g++"
        path.parent.mkdir(exist_ok=True)
        real = shlex.quote(shutil.which("g++") or "")
        path.write_text(
            f'#!/bin/bash\nREAL={real}\ncase " $* " in {pattern}) {action};; esac\nexec $REAL "$@"\n'
        )
        path.chmod(0o755)
        return f"-ccbin {path}"

    def create_gate(self, pattern="*cudafe1.cpp*", prelude=":", is_busy=False):
        """With `is_busy`, the held steps use the CPU, so they keep their slots past the idle timeout."""
        return Gate(self, pattern, prelude, is_busy)


class Gate:
    """Blocks the host compiler steps that match `pattern` until `open` is called."""

    def __init__(self, sandbox, pattern, prelude, is_busy):
        self.entered = sandbox.root / "entered"
        self.opened = sandbox.root / "opened"
        self.entered.touch()
        delay = ":" if is_busy else "sleep 0.02"
        wait = f"until [ -e {self.opened} ] || [ ! -e {self.entered} ]; do {delay}; done"
        self.ccbin = sandbox.write_host_compiler(
            pattern, f"{prelude}; echo $$ >>{self.entered}; ({wait}) & wait"
        )

    def wait_until_held(self, count=1):
        wait_until(lambda: len(self.entered.read_text().split()) >= count)
        return [int(pid) for pid in self.entered.read_text().split()]

    def open(self):
        self.opened.touch()
