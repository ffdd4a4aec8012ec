"""The prober, on a made-up compiler whose limits and faults are known."""

import numpy as np
import pytest

from target_support import write_target
from tenon.probe.__main__ import main
from tenon.probe.drawing import OPERATORS, draw
from tenon.probe.notation import BadProbe, build
from tenon.probe.record import Record
from tenon.probe.reference import difference

ADAPTER = """
import os, signal
import numpy as np

TOOL, VERSION = "chipc", "2.1"

def ask(model, inputs, target):
    content, (x,) = model.read_bytes(), inputs.values()
    print("noise that must not reach the prober")
    if b"Neg" in content:
        raise RuntimeError("no Neg\\n\\there")
    if b"Exp" in content:
        os.kill(os.getpid(), signal.SIGKILL)
    if b"Cos" in content:
        signal.pause()
    return None if b"Sin" in content else [np.abs(x)]
"""


@pytest.fixture
def adapter(tmp_path):
    path = tmp_path / "chipc.py"
    path.write_text(ADAPTER)
    return str(path)


def test_each_kind_of_answer_is_recorded_and_replayed(tmp_path, adapter, capsys):
    target = str(write_target(tmp_path, "operators: [Abs, Relu, Exp]"))
    record = tmp_path / "chip.tsv"
    probes = [f"--probe={op}(x(2,3))" for op in "Abs Sin Neg Exp Cos Relu".split()]
    assert main([target, "--adapter", adapter, "--timeout=1", f"--record={record}", *probes]) == 1
    *said, wrong = Record.read(record).objections.values()
    assert said == ["", "", "no Neg here", "it crashed", "it hung"]
    assert wrong.startswith("wrong values")
    asked = capsys.readouterr().out
    assert "too strict: Sin(x(2,3))" in asked
    assert "false promise: Exp(x(2,3))\n    it crashed" in asked
    assert "chipc 2.1, 6 models: 3 agree, 2 false promises; whole: 2 as written" in asked

    assert main([target, f"--replay={record}"]) == 1
    assert capsys.readouterr().out == asked
    mended = str(write_target(tmp_path, "operators: [Abs, Sin]"))
    assert main([mended, f"--replay={record}"]) == 0
    assert "6 agree" in capsys.readouterr().out


def test_conversions_are_asked_about_too(tmp_path, adapter, capsys):
    target = str(write_target(tmp_path, "operators: [Max, Neg]"))
    assert main([target, "--adapter", adapter, "--probe=Abs(x(4))", "--convert"]) == 1
    assert "false promise, converted: Abs(x(4))\n    no Neg" in capsys.readouterr().out


def test_a_broken_adapter_gives_no_verdicts(tmp_path, capfd):
    (tmp_path / "empty.py").write_text("TOOL = 'chipc'")
    assert main(["webgpu", "--adapter", str(tmp_path / "empty.py"), "--count=1"]) == 2
    assert "must define VERSION and ask" in capfd.readouterr().err


def test_the_notation():
    model = build(
        "13: Mul(a := Split(x(1,4,low=2,high=3), [1,3], axis=1, outputs=2)[1], a), Neg(w(2))"
    )
    assert [node.op_type for node in model.proto.graph.node] == ["Split", "Mul", "Neg"]
    assert model.proto.opset_import[0].version == 13
    assert model.output_shapes == [[1, 3], [2]]
    assert ((model.inputs["x0"] >= 2) & (model.inputs["x0"] <= 3)).all()


@pytest.mark.parametrize("text", ["Relu(", "Relu(y)", "Rleu(x(1))", "print(1)", "Add(x(2),x(3))"])
def test_a_mistaken_probe_is_refused(text):
    with pytest.raises(BadProbe):
        build(text)


def test_a_seed_decides_the_probes():
    first = draw(1, 8, OPERATORS, [17])
    assert draw(1, 4, OPERATORS, [17]) == first[:4]
    assert draw(2, 4, OPERATORS, [17]) != first[:4]


def test_nan_is_a_wrong_answer():
    assert difference([np.array([1, np.nan])], [np.array([1.0, 2.0])], 1e-3)
    special = np.array([1, np.nan, np.inf])
    assert not difference([special], [special], 1e-3)
    assert difference([special * 2], [special], 1e-3)
