"""The page of `check --html`, used in a browser."""

import json
import subprocess
from pathlib import Path

from support import save, tenon
from target_support import Net

HOSTILE = "</script><img src=x onerror=alert(1)>"


def test_report_of_2000_nodes_filters_and_escapes(tmp_path):
    net, y = Net(x=[1, 4, 4, 4]), "x"
    for _ in range(666):
        y = net.op("Add", y, net.op("Relu", net.conv(y, 4, 4)))
    y = net.op("Tanh", net.op("Sin", y))
    net.nodes[-2].name = HOSTILE
    page = tmp_path / "report.html"
    tenon("check", save(net.model(y), tmp_path / "model.onnx"), "--target", "metis", "--html", page)

    script = Path(__file__).with_name("use_report.js")
    seen = json.loads(subprocess.check_output(["node", script, page, "relu_199"], timeout=300))
    assert (seen["errors"], seen["images"], seen["requests"]) == ([], 0, [page.as_uri()])
    assert (seen["opened"]["count"], seen["opened"]["lit"]) == ("2000 of 2000 nodes", 2000)
    assert seen["searched"]["names"] == ["Relu_199", "Relu_1990", "Relu_1993", "Relu_1996"]
    assert seen["searched"]["lit"] == 4
    assert seen["on_host"]["names"] == [HOSTILE, "Tanh_1999"]
    assert seen["first_problem"]["names"] == seen["first_problem"]["chosen"] == [HOSTILE]
    assert seen["clicked"]["chosen"] == ["Conv_0"]
