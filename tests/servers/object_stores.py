"""SeaweedFS for s3:// and gcp-storage-emulator for gs://, each behind a proxy that counts and can refuse requests."""

import http.client
import json
import sys
import threading
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest

from tests.processes import free_port, wait_until
from tests.servers import is_listening, require, running


def on_real_stores(*protocols):
    """Runs a test with the `bucket` fixture on each of these stores."""
    parameters = [pytest.param(protocol, marks=pytest.mark.servers) for protocol in protocols]
    return pytest.mark.parametrize("bucket", parameters, indirect=True)


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection", "content-length"):
                self.send_header(name, value)
        stated_length = {name.lower(): value for name, value in headers}.get("content-length", 0)
        self.send_header("Content-Length", stated_length if self.command == "HEAD" else len(body))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _forward(self):
        store, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        store.requests.append(f"{self.command} {self.path}")
        if status := store.refuse(store.requests[-1]):
            return self._answer(status, [], store.error_body(status).encode())
        upstream = http.client.HTTPConnection("127.0.0.1", store.upstream_port)
        upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
        response = upstream.getresponse()
        self._answer(response.status, response.getheaders(), response.read())
        upstream.close()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = do_PATCH = _forward


class Store(ThreadingHTTPServer):
    """The proxy. `refuse` takes a request's method and path, and gives the status to refuse it with, or None."""

    request_queue_size = 128

    def __init__(self, protocol, upstream_port):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.protocol, self.upstream_port, self.url = protocol, upstream_port, f"http://127.0.0.1:{self.server_port}"
        self.new_place()

    def new_place(self):
        """Forgets the last test's requests and refusals, and returns the URL of an empty folder."""
        self.requests, self.refuse = [], lambda _: None
        return f"{self.protocol}://lab/{uuid.uuid4().hex}"

    def error_body(self, status):
        if self.protocol == "gs":
            return json.dumps({"error": {"code": status, "message": "Please reduce your request rate."}})
        return "<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"

    def handle_error(self, *_):
        """Clients drop their idle connections, which is no error."""


@contextmanager
def _proxied(protocol, port):
    wait_until(lambda: is_listening(port), 60)
    with Store(protocol, port) as store:
        threading.Thread(target=store.serve_forever, daemon=True).start()
        yield store
        store.shutdown()


def _accepts_writes():
    with suppress(OSError):
        s3 = fsspec.filesystem("s3", skip_instance_cache=True)
        s3.makedirs("lab", exist_ok=True)
        s3.pipe_file("lab/ready", b"yes")
        return True
    return False


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    require("weed")
    folder, port = tmp_path_factory.mktemp("seaweed"), free_port()
    identity = {"name": "test", "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = ["weed", "server", "-ip=127.0.0.1", f"-dir={folder}", "-master.telemetry=false", "-volume.max=50"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.minFreeSpace=0"]
    command += ["-s3", "-s3.config=s3.json", f"-s3.port={port}", "-s3.port.iceberg=0"]
    for part in ("master", "volume", "filer"):
        command.append(f"-{part}.port={free_port()}")
    for part in ("master", "volume", "filer", "s3"):
        command.append(f"-{part}.port.grpc={free_port()}")
    with running(command, folder / "log"), _proxied("s3", port) as store, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", store.url)
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        wait_until(_accepts_writes, 60)
        yield store


@pytest.fixture(scope="session")
def gs_server(tmp_path_factory):
    """The emulator ignores the conditions of a write."""
    require()
    folder, port = tmp_path_factory.mktemp("emulator"), free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--in-memory", "--default-bucket=lab"]
    command += ["--host=127.0.0.1", f"--port={port}"]
    with running(command, folder / "log"), _proxied("gs", port) as store, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", store.url)
        # That support asks a second service, over gRPC, what kind of bucket this is. The emulator has no such service.
        patch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
        patch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
        yield store


@pytest.fixture
def store(bucket, request):
    """The proxy in front of the test's bucket."""
    return request.getfixturevalue(f"{bucket.partition(':')[0]}_server")
