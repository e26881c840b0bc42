"""An RFC 3161 authority on loopback, whose answers come from OpenSSL."""

import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.runtime.provenance.certificates import TIMESTAMPING, write_credentials

_SETTINGS = """[tsa]
default_tsa = clock
[clock]
serial = serial
signer_cert = chain.pem
signer_key = private.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256, sha512
ess_cert_id_alg = sha256
"""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        query = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(self.headers)
        status, body = self.server.answer(query)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **self.server.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class _Authority(HTTPServer):
    """Replace `answer` to make it misbehave. `roots` is the path of the certificate to trust."""

    def __init__(self, folder, key):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.requests, self.headers = folder, [], {}
        self.url = f"http://127.0.0.1:{self.server_port}/tsa"
        self.roots = write_credentials(folder, key, TIMESTAMPING)[2]
        (folder / "tsa.cnf").write_text(_SETTINGS)

    def reply(self, query):
        (self.folder / "query").write_bytes(query)
        command = ["openssl", "ts", "-reply", "-config", "tsa.cnf", "-queryfile", "query"]
        return subprocess.run(command, cwd=self.folder, capture_output=True, check=True).stdout

    def answer(self, query):
        return 200, self.reply(query)


@contextmanager
def running_authority(folder, key=None):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    with _Authority(folder, key) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
