"""Starting `tenon serve` on a free port of the loopback address, and asking it."""

import contextlib
import http.client
import json
import os
import re
import subprocess
from typing import NamedTuple

from support import SANITIZER_OPTIONS, TENON


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: dict

    def json(self):
        length = self.headers.get("Inference-Header-Content-Length", len(self.body))
        return json.loads(self.body[: int(length)])


class Server(NamedTuple):
    process: subprocess.Popen
    port: int

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def ask(self, path, body=None, headers=None, connection=None):
        with contextlib.closing(connection or self.connect()) as line:
            text = json.dumps(body) if isinstance(body, dict) else body
            line.request("GET" if body is None else "POST", path, text, headers or {})
            reply = line.getresponse()
            return Reply(reply.status, reply.read(), dict(reply.headers))

    def note(self):
        return self.process.stderr.readline()


@contextlib.contextmanager
def serving(*arguments, program=TENON):
    command = [program, "serve", *map(str, arguments), "--port", "0"]
    env = os.environ | SANITIZER_OPTIONS
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            said = process.stderr.readline()
            assert "://127.0.0.1:" in said, said
            yield Server(process, int(re.search(r":(\d+)$", said)[1]))
            process.terminate()
            assert process.wait(60) == 0, process.stderr.read()
        finally:
            process.kill()
