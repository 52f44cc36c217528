"""The launcher-daemon protocol, for a mock launcher or a mock daemon."""

import importlib
import socket
import struct
import subprocess
import sys
import tempfile

from harness import TIMEOUT, ROOT

PROTOCOL = 4


def compile_proto(include, *files):
    """Compiles the .proto `files` in `include`. Returns the Python module of the first."""
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["protoc", f"-I{include}", f"--python_out={directory}", *files], check=True)
        sys.path.insert(0, directory)
        try:
            return importlib.import_module(files[0].removesuffix(".proto").replace("/", ".") + "_pb2")
        finally:
            sys.path.remove(directory)


pb = compile_proto(ROOT / "proto", "wire.proto")


def encode_frame(message):
    return struct.pack("<I", message.ByteSize()) + message.SerializeToString()


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(path))
    return connection


class Peer:
    def __init__(self, connection, sent_type=pb.ToDaemon, received_type=pb.ToLauncher):
        connection.settimeout(TIMEOUT / 10)
        self.connection, self.sends, self.receives = connection, sent_type, received_type
        self.stream = connection.makefile("rb")

    def send(self, **fields):
        self.connection.sendall(encode_frame(self.sends(**fields)))

    def send_hello(self, **fields):
        self.send(hello={"protocol": PROTOCOL, **fields})
        return self

    def receive(self):
        """Returns the next message, or None once the peer has closed the connection."""
        try:
            length = self.stream.read(4)
        except ConnectionError:
            return None
        return self.receives.FromString(self.stream.read(*struct.unpack("<I", length))) if length else None

    def close(self):
        self.stream.close()
        self.connection.close()
