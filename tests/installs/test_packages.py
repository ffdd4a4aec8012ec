"""The wheel, the git URL and the gem, each installed afresh and used outside the checkout.

The git URL gives the last commit, not the working tree. TENON_TEST_MODEL names another model.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from serve_support import serving
from support import DIGITS, ROOT, assert_close, randn, run_ort

MODEL = Path(os.environ.get("TENON_TEST_MODEL", DIGITS / "model.onnx")).resolve()
CLEAN = {k: v for k, v in os.environ.items() if not k.startswith(("TENON", "PYTHON", "RUBY"))}

FROM_PYTHON = """
import sys, numpy as np, tenon
assert tenon.check(sys.argv[1])
tenon.package(sys.argv[1], "python.tenon")
np.save("python.npy", tenon.InferenceSession("python.tenon").run(None, dict(np.load("in.npz")))[0])
"""

FROM_RUBY = """
require "tenon/onnx"
report = JSON.parse(MLX::ONNX::Native.ir_compatibility_report_json(ARGV[0]))
exit 3 unless report["ready_for_stub_conversion"]
MLX::ONNX.graph_ir_to_onnx("model.onnx", ARGV[0])
"""


def run(*command, cwd, env=None, check=True):
    return subprocess.run(command, cwd=cwd, env=CLEAN | (env or {}), check=check).returncode


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_python(tmp_path, origin):
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    programs = tmp_path / "env/bin"
    source = f"git+file://{ROOT}"
    if origin == "wheel":
        source = max(ROOT.glob("dist/tenon_onnx-*manylinux*.whl"), key=os.path.getmtime)
    run(programs / "pip", "install", "--quiet", source, cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/tenon/py.typed"))

    port = onnx.load(MODEL, load_external_data=False).graph.input[0]
    feed = {port.name: randn(*(x.dim_value or 1 for x in port.type.tensor_type.shape.dim))}
    np.savez(tmp_path / "in.npz", **feed)
    run(programs / "python", "-c", FROM_PYTHON, MODEL, cwd=tmp_path)
    run(programs / "tenon", "check", MODEL, cwd=tmp_path)
    run(programs / "tenon", "package", MODEL, "-o", "cli.tenon", cwd=tmp_path)
    run(programs / "tenon", "run", "cli.tenon", "-i", "in.npz", "-o", "cli.npy", cwd=tmp_path)
    (want,) = run_ort(MODEL, feed).values()
    for name in ("python.npy", "cli.npy"):
        assert_close(np.load(tmp_path / name), want, atol=1e-4 * abs(want).max())
    with serving(tmp_path / "cli.tenon", program=programs / "tenon") as server:
        assert server.ask("/v2/models/cli/ready").status == 200
    if origin == "wheel":
        assert_needs_only_the_c_library(*tmp_path.glob("env/lib/*/site-packages"))


def assert_needs_only_the_c_library(packages):
    listing = subprocess.check_output(["ldd", *packages.glob("tenon/native/*")], text=True)
    paths = re.findall(r"=> (\S+)", listing)
    assert {Path(x).name for x in paths if not x.startswith(str(packages))} == {
        "libc.so.6",
        "libm.so.6",
    }
    notices = list(packages.glob("tenon_onnx-*/licenses/bundled/*.txt"))
    assert len(notices) == len(list(packages.glob("tenon_onnx.libs/*")))


def test_ruby(tmp_path):
    gems = {"GEM_HOME": str(tmp_path / "gems")}
    run("gem", "build", "tenon-onnx.gemspec", "--output", tmp_path / "tenon.gem", cwd=ROOT)
    run("gem", "install", "--local", "--no-document", "tenon.gem", cwd=tmp_path, env=gems)

    def convert(op):
        x, y = ({"name": name, "shape": [3, 3], "dtype": "float32"} for name in "xy")
        nodes = [{"op": op, "inputs": ["x"], "outputs": ["y"], "arguments": []}]
        graph = {"ir_version": 1, "shapeless": False, "inputs": [x], "keyword_inputs": []}
        graph |= {"outputs": [y], "constants": [], "nodes": nodes}
        (tmp_path / "graph.json").write_text(json.dumps(graph))
        return run("ruby", "-e", FROM_RUBY, "graph.json", cwd=tmp_path, env=gems, check=False)

    assert convert("Cholesky") == 3
    assert convert("Exp") == 0
    assert_close(run_ort(tmp_path / "model.onnx", {"x": randn(3, 3)})["y"], np.exp(randn(3, 3)))
