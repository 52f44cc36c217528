"""A small server that reads the protocol as Buildbarn does, refuses what is not canonical, and fails on request.

Usage: strict_server.py DIRECTORY PORT BEHAVIOR... It appends each call's name to DIRECTORY/calls.
"""

import hashlib
import importlib
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

DIRECTORY, PORT, BEHAVIORS = Path(sys.argv[1]), sys.argv[2], set(sys.argv[3:])
PROTOS = Path("/usr/src/bazel-bootstrap/third_party")
NAMES = [
    "build/bazel/remote/execution/v2/remote_execution",
    "google/bytestream/bytestream",
    "google/longrunning/operations",
    "google/rpc/status",
    "google/rpc/error_details",
]
BATCH_LIMIT = 50_000
INSTANCE = "team/main" if "instance" in BEHAVIORS else ""


def compile_protos():
    files = [
        f"{name}.proto"
        for name in [*NAMES, "build/bazel/semver/semver", "google/api/annotations", "google/api/http"]
    ]
    subprocess.run(
        ["protoc", f"-I{PROTOS}/remoteapis", f"-I{PROTOS}/googleapis", f"--python_out={DIRECTORY}", *files],
        check=True,
    )
    sys.path.insert(0, str(DIRECTORY))
    importlib.import_module("google").__path__ = [
        *importlib.import_module("google").__path__,
        str(DIRECTORY / "google"),
    ]
    return [importlib.import_module(name.replace("/", ".") + "_pb2") for name in NAMES]


api, bytestream, operations, status, details = compile_protos()
blobs, results, finished, attempts = {}, {}, {}, set()
write_lock = threading.Lock()


def put_blob(data):
    digest = api.Digest(hash=hashlib.sha256(data).hexdigest(), size_bytes=len(data))
    blobs[digest.hash] = data
    return digest


def is_first_attempt(*key):
    return key not in attempts and not attempts.add(key)


def parse_hash(resource, middle):
    return re.fullmatch(
        f"{INSTANCE + '/' if INSTANCE else ''}{middle}blobs/([0-9a-f]{{64}})/[0-9]+", resource
    )[1]


def assert_sorted(names):
    assert list(names) == sorted(set(names))


def GetCapabilities(request, context):
    cache = {
        "digest_function": ["SHA1" if "sha1" in BEHAVIORS else "SHA256"],
        "max_batch_total_size_bytes": BATCH_LIMIT,
    }
    cache["action_cache_update_capabilities"] = {"update_enabled": True}
    return api.ServerCapabilities(
        cache_capabilities=cache, execution_capabilities={"exec_enabled": "cache-only" not in BEHAVIORS}
    )


def FindMissingBlobs(request, context):
    return api.FindMissingBlobsResponse(
        missing_blob_digests=[each for each in request.blob_digests if each.hash not in blobs]
    )


def BatchUpdateBlobs(request, context):
    assert sum(len(each.data) for each in request.requests) <= BATCH_LIMIT
    assert all(put_blob(each.data) == each.digest for each in request.requests)
    return api.BatchUpdateBlobsResponse(responses=[{"digest": each.digest} for each in request.requests])


def Write(requests, context):
    chunks = list(requests)
    assert chunks[-1].finish_write and chunks[-1].write_offset == sum(len(each.data) for each in chunks[:-1])
    digest = put_blob(b"".join(each.data for each in chunks))
    assert digest.hash == parse_hash(chunks[0].resource_name, "uploads/[0-9a-f-]{36}/")
    return bytestream.WriteResponse(committed_size=digest.size_bytes)


def Read(request, context):
    data = blobs[parse_hash(request.resource_name, "")]
    data = bytes([data[0] ^ 1]) + data[1:] if "damaged" in BEHAVIORS else data
    for start in range(0, len(data), 1 << 20):
        yield bytestream.ReadResponse(data=data[start : start + (1 << 20)])


def GetActionResult(request, context):
    if request.action_digest.hash not in results:
        context.abort(grpc.StatusCode.NOT_FOUND, "no such action")
    return results[request.action_digest.hash]


def UpdateActionResult(request, context):
    if "read-only" in BEHAVIORS:
        context.abort(grpc.StatusCode.PERMISSION_DENIED, "only CI may write")
    if "anonymous-reads" in BEHAVIORS:
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "writes need credentials")
    assert api.Action.FromString(blobs[request.action_digest.hash]).command_digest.hash in blobs
    assert all(file.digest.hash in blobs for file in request.action_result.output_files)
    results[request.action_digest.hash] = request.action_result
    return request.action_result


def create_input_tree(digest, directory):
    """Creates the tree `digest` in `directory` from hard links, as Buildbarn does."""
    node = api.Directory.FromString(blobs[digest.hash])
    assert_sorted([file.name for file in node.files])
    for file in node.files:
        blob_path = DIRECTORY / f"{file.digest.hash}-{file.is_executable}"
        with write_lock:
            if not blob_path.exists():
                blob_path.write_bytes(blobs[file.digest.hash])
                blob_path.chmod(0o555 if file.is_executable else 0o444)
        os.link(blob_path, directory / file.name)
    for child in node.directories:
        (directory / child.name).mkdir()
        create_input_tree(child.digest, directory / child.name)


def run_action(digest):
    action = api.Action.FromString(blobs[digest.hash])
    command = api.Command.FromString(blobs[action.command_digest.hash])
    assert_sorted(command.output_paths)
    platform = [(each.name, each.value) for each in action.platform.properties]
    assert platform == ([("OSFamily", "linux"), ("pool", "a=b")] if "instance" in BEHAVIORS else [])
    if "evicts-blobs" in BEHAVIORS and is_first_attempt("evict", digest.hash):
        del blobs[action.command_digest.hash]
        missing = status.Status(code=9)
        missing.details.add().Pack(details.PreconditionFailure(violations=[{"type": "MISSING"}]))
        return api.ExecuteResponse(status=missing)
    if "lost-worker" in BEHAVIORS:
        return api.ExecuteResponse(status={"code": 14, "message": "the worker has disappeared"})
    if "wrong-cpu" in BEHAVIORS or "fails-steps" in BEHAVIORS:
        return api.ExecuteResponse(
            result={"exit_code": 126 if "wrong-cpu" in BEHAVIORS else 1, "stderr_raw": b"bogus"}
        )
    with tempfile.TemporaryDirectory(dir=DIRECTORY) as directory:
        create_input_tree(action.input_root_digest, Path(directory))
        environment = {each.name: each.value for each in command.environment_variables}
        process = subprocess.run(command.arguments, cwd=directory, env=environment, capture_output=True)
        paths = [path for path in reversed(command.output_paths) if (Path(directory) / path).exists()]
        files = [{"path": path, "digest": put_blob((Path(directory) / path).read_bytes())} for path in paths]
    result = api.ActionResult(exit_code=process.returncode, output_files=files, stderr_raw=process.stderr)
    if not action.do_not_cache and process.returncode == 0:
        results[digest.hash] = result
    return api.ExecuteResponse(result=result)


def Execute(request, context):
    if "empty-pool" in BEHAVIORS:
        context.abort(grpc.StatusCode.UNAVAILABLE, "no workers are registered")
    name = request.action_digest.hash
    yield operations.Operation(name=name)
    while "never-ends" in BEHAVIORS and context.is_active():
        time.sleep(0.1)
    finished[name] = operations.Operation(name=name, done=True)
    finished[name].response.Pack(run_action(request.action_digest))
    if "breaks-streams" in BEHAVIORS or (
        "forgets-operations" in BEHAVIORS and is_first_attempt("break", name)
    ):
        context.abort(grpc.StatusCode.UNAVAILABLE, "the proxy has restarted")
    yield finished[name]


def WaitExecution(request, context):
    if "forgets-operations" in BEHAVIORS:
        context.abort(grpc.StatusCode.NOT_FOUND, "no such operation")
    yield finished[request.name]


class Handler(grpc.GenericRpcHandler):
    def service(self, call):
        name = call.method.rsplit("/", 1)[1]
        service = next(
            s
            for m in (api, bytestream)
            for s in m.DESCRIPTOR.services_by_name.values()
            if name in s.methods_by_name
        )
        request_type = service.methods_by_name[name].input_type.name
        parse = getattr(api if hasattr(api, request_type) else bytestream, request_type).FromString
        call_type = (
            "stream_unary"
            if name == "Write"
            else "unary_stream"
            if name in ("Read", "Execute", "WaitExecution")
            else "unary_unary"
        )

        def handle(request, context):
            with open(DIRECTORY / "calls", "a") as calls:
                print(name, file=calls)
            headers = dict(call.invocation_metadata)
            assert b"archmux" in headers["build.bazel.remote.execution.v2.requestmetadata-bin"]
            assert getattr(request, "instance_name", INSTANCE) == INSTANCE
            if "token" in BEHAVIORS and headers.get("authorization") != "Bearer right-secret":
                context.abort(grpc.StatusCode.UNAUTHENTICATED, f"bad header {headers.get('authorization')}")
            if name != "GetCapabilities" and "hangs" in BEHAVIORS:
                time.sleep(3600)
            if name != "GetCapabilities" and "out-of-quota" in BEHAVIORS:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the quota is used up")
            if "flaky" in BEHAVIORS and is_first_attempt("flake", name):
                context.abort(grpc.StatusCode.UNAVAILABLE, "try again")
            return globals()[name](request, context)

        return getattr(grpc, f"{call_type}_rpc_method_handler")(
            handle, parse, lambda reply: reply.SerializeToString()
        )


server = grpc.server(ThreadPoolExecutor(32), [Handler()])
if "tls" in BEHAVIORS:
    key, certificate, clients = (
        (DIRECTORY / name).read_bytes() for name in ("server.key", "server.pem", "client.pem")
    )
    server.add_secure_port(
        f"127.0.0.1:{PORT}", grpc.ssl_server_credentials([(key, certificate)], clients, True)
    )
else:
    server.add_insecure_port(f"127.0.0.1:{PORT}")
server.start()
server.wait_for_termination()
