"""An S3 server, and a proxy in front of it that fails some requests. Both listen on loopback."""

import http.client
import itertools
import json
import os
import secrets
import shutil
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pyarrow import fs

from tests.services.processes import free_port, running, wait_for

ERROR_CODES = {400: "BadRequest", 500: "InternalError", 503: "SlowDown"}


@dataclass
class Store:
    endpoint: str
    secret: str

    @property
    def variables(self):
        keys = {"AWS_ACCESS_KEY_ID": "shop", "AWS_SECRET_ACCESS_KEY": self.secret, "AWS_ENDPOINT_URL": self.endpoint}
        return keys | {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true", "AWS_ALLOW_HTTP": "true"}

    @property
    def files(self):
        keys = {"access_key": "shop", "secret_key": self.secret, "region": "us-east-1"}
        return fs.S3FileSystem(endpoint_override=self.endpoint, allow_bucket_creation=True, **keys)

    def contents(self, folder):
        system = self.files
        found = system.get_file_info(fs.FileSelector(folder, recursive=True))
        return {each.path: system.open_input_file(each.path).read() for each in found if each.is_file}


@contextmanager
def seaweed(folder):
    if not shutil.which("weed"):
        pytest.skip("it takes SeaweedFS")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    store = Store(f"http://127.0.0.1:{ports['s3.port']}", secrets.token_hex(12))
    user = {"name": "shop", "credentials": [{"accessKey": "shop", "secretKey": store.secret}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    options = ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": folder, "s3.config": folder / "users.json"}
    options |= {"master.telemetry": "false", "master.volumeSizeLimitMB": 64, "volume.max": 100, "s3.port.iceberg": 0}

    def takes_a_file():
        with suppress(OSError):
            store.files.create_dir("lake")
            with store.files.open_output_stream("lake/ready") as file:
                file.write(b"yes")
            return True

    with running(["weed", "server", "-s3", *(f"-{key}={value}" for key, value in options.items())], folder / "log"):
        wait_for(takes_a_file, seconds=120, every=1)
        yield store


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def forward(self):
        body, fault = self.read_body(), self.server.fault(next(self.server.numbers))
        self.server.faults += [fault] * bool(fault)
        if isinstance(fault, int):
            return self.answer(fault, {}, f"<Error><Code>{ERROR_CODES[fault]}</Code></Error>".encode())
        behind = http.client.HTTPConnection(self.server.behind)
        behind.request(self.command, self.path, body, dict(self.headers), encode_chunked=False)
        response = behind.getresponse()
        content = response.read()
        behind.close()
        if fault == "lost answer":
            self.close_connection = True
        else:
            self.answer(response.status, dict(response.getheaders()), content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = line = self.rfile.readline()
        while size := int(line.partition(b";")[0], 16):
            body += self.rfile.read(size + 2) + (line := self.rfile.readline())
        while (line := self.rfile.readline()).strip():
            body += line
        return body + line

    def answer(self, status, headers, content):
        is_head = self.command == "HEAD"
        headers.pop("Transfer-Encoding", None)
        headers["Content-Length"] = headers.get("Content-Length", 0) if is_head else len(content)
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if is_head else content)

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """`fault` takes a request's number. It returns a status to answer with, "lost answer" or None."""

    request_queue_size = 128

    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.behind, self.store = (
            store.endpoint.removeprefix("http://"),
            Store(f"http://127.0.0.1:{self.server_port}", store.secret),
        )
        self.fail(lambda _: None)

    def fail(self, fault):
        self.fault, self.numbers, self.faults = fault, itertools.count(), []


@contextmanager
def proxied(store):
    with Proxy(store) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()
