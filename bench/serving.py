"""Load `tenon serve`, and ONNX Runtime behind FastAPI, with wrk on the loopback address."""

import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
DIGITS = HERE.parent / "examples/digits"
TENON = os.environ.get("TENON", str(HERE.parent / "build/tenon"))
CALLERS, ROUNDS, SECONDS, MANY = (1, 8, 64), 3, 1, 1_000_000
SCRIPT = """wrk.method, wrk.body = "POST", [==[%s]==]
function done(s, latency)
  local e = s.errors
  print("figures", s.requests, s.duration, latency:percentile(99), e.status + e.read + e.timeout)
end
"""


@contextmanager
def server(*command: str) -> Iterator[tuple[int, int]]:
    """Gives its port and its process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = os.environ | {"MODEL": str(DIGITS / "model.onnx")}
    with subprocess.Popen(
        [*command, "--port", str(port)], env=env, cwd=HERE, stdout=sys.stderr
    ) as process:
        try:
            time.sleep(5)
            yield port, process.pid
        finally:
            process.terminate()


def load(port: int, callers: int, script: str, seconds: int = SECONDS) -> tuple[int, float, float]:
    """Requests, their rate and the 99th percentile in milliseconds."""
    url = f"http://127.0.0.1:{port}/v2/models/model/infer"
    command = ["wrk", "-t1", f"-c{callers}", f"-d{seconds}s", "-s", script, url]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    count, microseconds, slow, failed = map(float, said.partition("figures")[2].split())
    if failed or not count:
        sys.exit(f"requests failed:\n{said}")
    return int(count), 1e6 * count / microseconds, slow / 1e3


def resident_mb(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def report(own: int, peer: int, script: str) -> None:
    print(
        "| Callers | Requests a second | Of the peer | Ratio | 99th percentile, ms | Of the peer |"
    )
    print("|--:" * 6 + "|")
    for callers in CALLERS:
        rounds = [[load(port, callers, script) for port in (own, peer)] for _ in range(ROUNDS)]
        rate, other, slow, other_slow = (
            statistics.median(each[side][part] for each in rounds)
            for part in (1, 2)
            for side in (0, 1)
        )
        rates = f"{rate:,.0f} | {other:,.0f} | {rate / other:.1f}"
        print(f"| {callers} | {rates} | {slow:.2f} | {other_slow:.2f} |")


def main() -> None:
    image = np.load(DIGITS / "held_out.npz")["image"][:1]
    tensor = {
        "name": "image",
        "datatype": "FP32",
        "shape": image.shape,
        "data": image.ravel().tolist(),
    }
    uvicorn = sys.executable, "-m", "uvicorn", "python_server:app", "--log-level", "error"
    with (
        tempfile.NamedTemporaryFile("w", suffix=".lua") as script,
        server(TENON, "serve", str(DIGITS / "model.onnx")) as (own, pid),
        server(*uvicorn, "--workers", str(os.cpu_count())) as (peer, _),
    ):
        print(SCRIPT % json.dumps({"inputs": [tensor]}), file=script, flush=True)
        report(own, peer, script.name)
        before, served = resident_mb(pid), 0
        while served < MANY:
            served += load(own, 8, script.name, 10)[0]
        after = resident_mb(pid)
        print(f"\nMemory: {before:.1f} MB, and {after:.1f} MB after {served:,} more requests.")


if __name__ == "__main__":
    main()
