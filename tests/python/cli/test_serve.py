"""tenon serve: the protocol, who may ask, its limits and its signals."""

import http.client
import json
import re
import signal
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from urllib.parse import quote

import ml_dtypes
import numpy as np
import onnx
import pytest

from serve_support import serving
from support import make_graph, make_model, node, save, tenon, value_info

INFER = "/v2/models/m/infer"
ROWS = ("float32", ["n", 2])
TYPES = {"BOOL": bool, "FP16": "f2", "FP32": "f4", "FP64": "f8", "BF16": ml_dtypes.bfloat16}
TYPES |= {name.upper(): name for n in (8, 16, 32, 64) for name in (f"int{n}", f"uint{n}")}
TYPES |= {"BYTES": object, "INT4": ml_dtypes.int4, "FLOAT8_E5M2": ml_dtypes.float8_e5m2}


def tensor(**change):
    return {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]} | change


def request(**change):
    return {"inputs": [tensor(**change)]}


def result(reply):
    assert reply.status == 200, reply.body
    return reply.json()["outputs"][0]["data"]


def scaling(path, factor=2):
    nodes = [node("Mul", "x factor", "y")]
    return save(make_model(nodes, {"x": ROWS}, {"y": ROWS}, {"factor": np.float32(factor)}), path)


@pytest.fixture
def model(tmp_path):
    return scaling(tmp_path / "m.onnx")


@pytest.fixture
def slow(tmp_path):
    """Takes as many turns of a loop as its first element says, and gives its input back."""
    carried = {"go": ("bool", []), "a": ROWS}
    nodes = [node("Identity", "go", "on"), node("Abs", "a", "b")]
    body = make_graph(nodes, {"turn": ("int64", [])} | carried, {"on": ("bool", []), "b": ROWS})
    nodes = [
        node("ReduceMax", "x", "most", keepdims=0),
        node("Cast", "most", "turns", to=7),
        node("Loop", ["turns", "", "x"], "y", body=body),
    ]
    return save(make_model(nodes, {"x": ROWS}, {"y": ROWS}), tmp_path / "m.onnx")


def metric(server, name):
    return float(re.search(rf"^{name} (.*)", server.ask("/metrics").body.decode(), re.M)[1])


def wait_until(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


@pytest.mark.parametrize("datatype", TYPES)
def test_every_type_in_json_and_in_binary(tmp_path, datatype):
    values = np.array([["é\0", ""]] if datatype == "BYTES" else [[1, 0]], TYPES[datatype])
    raw = b"\3\0\0\0\xc3\xa9\0\0\0\0\0" if datatype == "BYTES" else values.tobytes()
    echo = make_model([node("Identity", "x", "y")], {"x": values}, {"y": values}, opset=21)
    listed = values.tolist() if datatype in ("BYTES", "BOOL") else [[1, 0]]
    with serving(save(echo, tmp_path / "m.onnx")) as server:
        assert server.ask("/v2/models/m").json()["inputs"][0]["datatype"] == datatype
        assert result(server.ask(INFER, request(datatype=datatype, data=listed))) == listed[0]
        head = request(datatype=datatype, data=None, parameters={"binary_data_size": len(raw)})
        text = json.dumps(head | {"id": 'a"b', "parameters": {"binary_data_output": True}}).encode()
        reply = server.ask(INFER, text + raw, {"Inference-Header-Content-Length": len(text)})
    assert reply.json()["id"] == 'a"b'
    assert reply.body[int(reply.headers["Inference-Header-Content-Length"]) :] == raw


def test_a_bad_request_gets_its_cause(model):
    cases = [
        ("[]", "must be an object"),
        ('{"inputs": [', "not JSON"),
        ("{}", "'x' is missing"),
        (request(name="z"), "no input 'z'; it has 'x'"),
        (request(datatype="FP64"), "takes FP32"),
        (request(shape=[2, 1]), "takes float32[n, 2]"),
        (request(shape=[-1, 2]), "from 0 up"),
        (request(shape=[2**62, 2]), "any memory"),
        (request(data=[1]), "1 elements"),
        (request(shape=[3, 2], data=[[1, 2, 3]] * 2), "nested as"),
        (request(data=["a", 1]), "input 'x'"),
        (request(data=None, parameters={"binary_data_size": 8}), "only 0 bytes"),
        ({"inputs": [tensor(), tensor()]}, "twice"),
        (request() | {"outputs": [{"name": "y", "parameters": {"classification": 1}}]}, "classif"),
        ('{"a":' + "[" * 100000, "nested more"),
    ]
    with serving(model) as server:
        for body, cause in cases:
            reply = server.ask(INFER, body)
            assert (reply.status, cause in reply.json()["error"]) == (400, True), reply.body
        assert server.ask(INFER).status == 405
        assert server.ask("/v2/models/m/versions/2/infer", request()).status == 404
        assert server.ask(INFER, request(), {"Content-Encoding": "gzip"}).status == 415
        assert result(server.ask("/v2/models/m/versions/1/infer", request())) == [2, 4]


def test_web_pages_are_refused(model):
    pages = [{"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}]
    pages += [{"Host": name} for name in ("page.example:80", "127.0.0.1.page.example")]
    with serving(model) as server:
        assert [server.ask(INFER, request(), headers).status for headers in pages] == [403] * 4
        assert server.ask(INFER, request(), {"Host": "LocalHost:1"}).status == 200


def test_another_address_needs_a_token(model, tmp_path):
    assert "--token-file" in tenon("serve", model, "--host", "0.0.0.0", ok=2).stderr
    (tmp_path / "token").write_text("\ufeff" + "t" * 20 + "\r\n")
    with serving(model, "--token-file", tmp_path / "token") as server:
        for path, token, status in [
            ("/metrics", "", 401),
            ("/v2", "t" * 19, 401),
            ("/v2", "t" * 20, 200),
            ("/v2/health/ready", "", 200),
        ]:
            assert server.ask(path, None, {"Authorization": f"Bearer {token}"}).status == status


def test_tls(model, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *more], check=True, capture_output=True)
    with serving(model, "--tls-cert", certificate, "--tls-key", key) as server:
        trust = ssl.create_default_context(cafile=certificate)
        line = http.client.HTTPSConnection("127.0.0.1", server.port, context=trust)
        assert result(server.ask(INFER, request(), connection=line)) == [2, 4]


def test_only_a_signed_package_is_served_and_reloaded(model, tmp_path):
    package, key = tmp_path / "m.tenon", tmp_path / "key.pem"
    tenon("keygen", key)
    tenon("package", model, "-o", package)
    trust = "--key", tmp_path / "key.pub.pem"
    tenon("serve", package, *trust, "--port", 0, ok=1)
    tenon("package", model, "-o", package, "--sign", key)
    with serving(package, *trust) as server:
        for factor, signing, note, want in [(3, [], "stays", 2), (5, ["--sign", key], "anew", 5)]:
            tenon("package", scaling(model, factor), "-o", package, *signing)
            server.process.send_signal(signal.SIGHUP)
            assert note in server.note()
            assert result(server.ask(INFER, request()))[0] == want


def test_names_stay_text(tmp_path):
    name = 'a"b\\\nc é'
    with serving(scaling(tmp_path / f"{name}.onnx")) as server:
        assert server.ask(f"/v2/models/{quote(name)}/infer", request()).json()["model_name"] == name
        series = 'tenon_requests_total{model="a\\"b\\\\\\nc é",code="200"}'
        assert metric(server, re.escape(series)) == 1


def test_a_long_body_is_refused_however_it_comes(model):
    with serving(model, "--max-body", "1K") as server:
        assert server.ask(INFER, " " * 2000).status == 413
        assert server.ask(INFER, iter([b" " * 600] * 2)).status == 413
        assert server.ask(INFER, "", {"Content-Length": 2**40}).status == 413


def test_stalled_callers_give_way_and_are_dropped(model):
    with serving(model, "--max-connections", 2, "--max-wait", 2) as server:
        stalled = [socket.create_connection(("127.0.0.1", server.port), 30) for _ in range(2)]
        statuses = set()
        wait_until(lambda: statuses.add(server.ask("/v2").status) or 200 in statuses)
        assert statuses <= {200, 503}
        assert [each.recv(1) for each in stalled] == [b"", b""]


def test_a_full_queue_and_a_long_run_are_refused_and_stopping_waits(slow):
    limits = "--threads", 1, "--max-queue", 1, "--timeout", 2
    with serving(slow, *limits) as server, ThreadPoolExecutor(2) as pool:
        running = [pool.submit(server.ask, INFER, request(data=[1e15, 0])) for _ in range(2)]
        wait_until(lambda: metric(server, "tenon_waiting_requests") == 1)
        assert server.ask(INFER, request()).status == 429
        server.process.terminate()
        assert all("timeout" in each.result().json()["error"] for each in running)
        assert server.process.wait(60) == 0


def test_waiting_requests_share_a_run_only_if_asked(tmp_path, slow):
    """The second output depends on all rows, and so shows which ran together."""
    model = onnx.load(slow)
    model.graph.node.extend(
        [
            node("ReduceMin", "x", "least"),
            node("Max", "x least", "z"),
            node("Min", "z least", "all"),
        ]
    )
    model.graph.output.append(value_info("all", ROWS))
    save(model, slow)
    for flags, leasts in [([], [1, 2, 3]), (["--batch", 8], [1, 1, 1])]:
        with (
            serving(slow, "--threads", 1, "--timeout", 1, *flags) as server,
            ThreadPoolExecutor(5) as pool,
        ):
            blockers = [pool.submit(server.ask, INFER, request(data=[1e15, 0])) for _ in range(2)]
            wait_until(lambda server=server: metric(server, "tenon_waiting_requests") == 1)
            next(as_completed(blockers))
            sent = [pool.submit(server.ask, INFER, request(data=[n, 9])) for n in (1, 2, 3)]
            outputs = [each.result().json()["outputs"] for each in sent]
        assert [each[0]["data"] for each in outputs] == [[1, 9], [2, 9], [3, 9]]
        assert [each[1]["data"][0] for each in outputs] == leasts
