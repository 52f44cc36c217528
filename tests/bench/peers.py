"""The tools whose CMake builds are compared. Each has its fastest settings, and its own cache and server."""

import os
import shutil
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

from cache import PEERS_BIN
from comparison import BIN

BUILD_TOOLS_BIN = PEERS_BIN.parents[1] / "build-tools/bin"


@dataclass
class Peer:
    """One way to run a build: the compiler alone, another compiler cache, or archmux itself."""

    name: str
    launcher: str = ""
    cuda_flags: str = ""
    directory: Path = Path()
    environment: dict[str, str] = field(default_factory=dict)
    server: subprocess.Popen[bytes] | None = None

    def set_up_environment(self, directory: Path, root: Path) -> None:
        """Creates `directory` for this peer's files, and starts its server. `root` contains the checkouts."""
        self.directory = directory
        directory.mkdir()
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("MAKE")},
            # This make and this ninja support a FIFO jobserver.
            "PATH": f"{BUILD_TOOLS_BIN}:{os.environ['PATH']}",
            "BENCH_MARK": str(directory),
            "ARCHMUX_SOCKET": f"{directory}/socket",
            "ARCHMUX_LOG": f"{directory}/log",
            "SCCACHE_SERVER_UDS": f"{directory}/socket",
            "CCACHE_BASEDIR": str(root),
            **{name: f"{directory}/cache" for name in ("ARCHMUX_CACHE_DIR", "CCACHE_DIR", "SCCACHE_DIR")},
        }
        self.start_server()

    def start_server(self) -> None:
        socket = self.directory / "socket"
        socket.unlink(missing_ok=True)
        if self.name == "archmux":
            self.server = subprocess.Popen(
                [BIN / "archmuxd", "--state-dir", self.directory],
                env=self.environment,
                stderr=subprocess.DEVNULL,
            )
        elif self.name == "sccache":
            server_variables = {
                "SCCACHE_START_SERVER": "1",
                "SCCACHE_NO_DAEMON": "1",
                "SCCACHE_IDLE_TIMEOUT": "0",
            }
            self.server = subprocess.Popen([self.launcher], env={**self.environment, **server_variables})
        while self.server and not socket.exists():
            assert self.server.poll() is None, f"{self.name}'s server did not start"
            time.sleep(0.01)

    def stop_server(self) -> None:
        if self.server:
            self.server.terminate()
            self.server.wait()

    def reset_cache(self, saved_name: str = "") -> None:
        """Empties the cache, or restores the copy that `save_cache` made under `saved_name`."""
        self.stop_server()
        shutil.rmtree(self.directory / "cache", ignore_errors=True)
        if saved_name and (self.directory / saved_name).exists():
            shutil.copytree(self.directory / saved_name, self.directory / "cache")
        self.start_server()

    def save_cache(self, name: str) -> None:
        shutil.rmtree(self.directory / name, ignore_errors=True)
        if (self.directory / "cache").exists():
            shutil.copytree(self.directory / "cache", self.directory / name)

    @property
    def is_third_party_cache(self) -> bool:
        return self.name in ("ccache", "sccache")


def list_peers(language: str) -> list[Peer]:
    """Returns the peers for `language`. The first builds the reference objects, and the last is archmux."""
    threads_flag = "-t0" if language == "CUDA" else ""
    threaded_peers = (
        [Peer("threads", "", "-t0"), Peer("jobserver", "", "-t0 --jobserver")] if threads_flag else []
    )
    caches = [Peer(name, str(PEERS_BIN / name), threads_flag) for name in ("sccache", "ccache")]
    return [Peer("plain"), *threaded_peers, *caches, Peer("archmux", str(BIN / "archmux"))]
