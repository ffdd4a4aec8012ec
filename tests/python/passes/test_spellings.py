"""Every spelling of the operator table, written out by Python, becomes its operator again."""

import numpy as np
import onnx
import pytest

from fusion_support import Graph
from rule_cases import driver
from support import assert_close, operators, randn, run_ort, run_tenon, save, tenon

SPELLINGS = driver("spellings").splitlines()
SHAPE = (2, 5, 7)
NUMBERS = {"fraction": 0.2, "alpha": 1.5, "beta": 0.25, "epsilon": 0.01, "low": -0.5, "high": 0.75}


class Tensor:
    """Arithmetic on it adds nodes. With `flipped`, sums and products swap their operands."""

    def __init__(self, graph, name, flipped):
        self.graph, self.name, self.flipped = graph, name, flipped

    def call(self, op, *operands, **attributes):
        names = [x.name if isinstance(x, Tensor) else float(x) for x in operands]
        if op in ("Add", "Mul", "Max", "Min") and self.flipped:
            names.reverse()
        if op.startswith("Reduce"):
            names.append([-1])
        return Tensor(self.graph, getattr(self.graph, op)(*names, **attributes), self.flipped)

    def __neg__(self):
        return self.call("Neg", self)


for _op, _name in zip(
    "Add Sub Mul Div Pow".split(), "add sub mul truediv pow".split(), strict=True
):
    setattr(Tensor, f"__{_name}__", lambda a, b, op=_op: a.call(op, a, b))
    setattr(Tensor, f"__r{_name}__", lambda a, b, op=_op: a.call(op, b, a))


class Names(dict):
    def __missing__(self, op):
        return lambda *operands, **attributes: self["x"].call(op, *operands, **attributes)


def written_out(formula, flipped=False):
    g = Graph()
    names = Names(NUMBERS, n=SHAPE[-1], x=Tensor(g, g.input(value=3 * randn(*SHAPE)), flipped))
    for row in {"scale", "bias", "slope"} & set(compile(formula, "", "eval").co_names):
        names[row] = Tensor(g, g.weights(SHAPE[-1]), flipped)
    return g, eval(formula, {"__builtins__": {}}, names).name


def convert_for(op, model, folder, ok=0):
    target = folder / "target.yaml"
    target.write_text(f"tenon_target: 1\nopsets: 24\noperators: [{op}]\n")
    source = save(model, folder / "source.onnx")
    tenon("convert", source, "--target", target, "-o", folder / "out.onnx", ok=ok)
    return folder / "out.onnx"


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_fits_a_target_with_only_its_operator(spelling, flipped, tmp_path):
    op = spelling.split("(")[0]
    g, y = written_out(spelling.split(" = ")[1], flipped)
    model = g.model(y)
    path = convert_for(op, model, tmp_path)
    assert operators(path) == [op]
    onnx.checker.check_model(path, full_check=True)
    want = run_ort(model, g.feeds)
    assert_close(run_tenon(path, g.feeds, "--no-optimize"), want)
    assert_close(run_tenon(model, g.feeds), want)


@pytest.mark.parametrize(
    ("op", "formula"),
    [
        ("HardSwish", "x * Clip(x + 3, 0, 6) / 6.001"),
        ("HardSwish", "x * Clip(x + 3, 0, 5) / 6"),
        ("HardSwish", "Sqrt(x**2) * Clip(x + 3, 0, 6) / 6"),
        ("HardSwish", "Sqrt(x) * Sqrt(x) * Clip(x + 3, 0, 6) / 6"),
        ("HardSwish", "Clip(x + 3, 0, 6) / 6 / x"),
        ("LeakyRelu", "Max(x, alpha * x)"),
        ("Sigmoid", "1 / (1 + Exp(x))"),
        ("Softmax", "Exp(ReduceMax(x) - x) / ReduceSum(Exp(ReduceMax(x) - x))"),
        ("ReduceMean", "ReduceSum(x) / (n - 1)"),
        ("RMSNormalization", "x * Sqrt(ReduceMean(x**2) + epsilon)"),
    ],
)
def test_a_formula_that_only_nearly_matches_is_left(op, formula, tmp_path):
    g, y = written_out(formula)
    convert_for(op, g.model(y), tmp_path, ok=1)
    with np.errstate(invalid="ignore"):
        assert_close(run_tenon(g.model(y), g.feeds), run_ort(g.model(y), g.feeds))


def test_a_target_with_all_the_parts_keeps_them(tmp_path):
    g, y = written_out("x * Tanh(Softplus(x))")
    path = convert_for("Mish, Mul, Tanh, Softplus", g.model(y), tmp_path)
    assert operators(path) == ["Softplus", "Tanh", "Mul"]
