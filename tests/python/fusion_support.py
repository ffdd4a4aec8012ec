"""Writing graphs as formulas, and checking both their results and the steps that they run as."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from support import assert_close, make_model, node, randn, run_ort, run_tenon, save, tenon_json

VIEWS = {"Reshape", "Squeeze", "Unsqueeze", "Identity"}


class Graph:
    """g.Add(x, 1.0) adds a node and gives its output's name. Other operands become constants."""

    def __init__(self, opset=18):
        self.opset = opset
        self.nodes, self.inputs, self.feeds, self.constants = [], {}, {}, {}

    def input(self, *shape, value=None):
        """A size may be (name, number), for a free dimension and what it is in the run."""
        name = f"input{len(self.inputs)}"
        sizes = [size[1] if isinstance(size, tuple) else size for size in shape]
        self.feeds[name] = randn(*sizes, seed=len(self.inputs)) if value is None else value
        declared = [size[0] if isinstance(size, tuple) else size for size in shape]
        self.inputs[name] = (self.feeds[name].dtype, declared or self.feeds[name].shape)
        return name

    def weights(self, *shape, scale=0.3):
        return self.constant(randn(*shape, seed=100 + len(self.constants)) * np.float32(scale))

    def constant(self, value):
        if isinstance(value, str):
            return value
        name = f"constant{len(self.constants)}"
        self.constants[name] = np.asarray(value, np.float32 if isinstance(value, float) else None)
        return name

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [f"value{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(node(op, [self.constant(x) for x in operands], names, **attributes))
            return names[0] if outputs == 1 else names

        return add

    def model(self, *outputs):
        domains = {each.domain: 1 for each in self.nodes if each.domain}
        return make_model(
            self.nodes, self.inputs, outputs, self.constants, opset=self.opset, domains=domains
        )

    def bench(self, *outputs, flags=()):
        with tempfile.TemporaryDirectory() as name:
            path, feeds = save(self.model(*outputs), Path(name, "m.onnx")), Path(name, "in.npz")
            np.savez(feeds, **self.feeds)
            return tenon_json("bench", path, "-i", feeds, "--runs", 1, "--profile", *flags)

    def check(self, *outputs, oracle=run_ort, package=None):
        """Compares the results with the oracle's, and counts the steps that are not views."""
        model = self.model(*outputs)
        got = run_tenon(model, self.feeds, "--threads", 3, package=package)
        want, steps = oracle(model, self.feeds), self.steps(*outputs)
        assert_close(got, want)
        if oracle is run_unfused:  # a kernel that keeps its operator's name shows in the last bits
            same_bits = all(got[name].tobytes() == want[name].tobytes() for name in got)
            assert not same_bits or steps != self.steps(*outputs, flags=["--no-optimize"])
        return steps

    def steps(self, *outputs, flags=()):
        profile = self.bench(*outputs, flags=flags)["steps"]
        return Counter(step["op"] for step in profile if step["op"] not in VIEWS)

    def check_threads(self, *outputs):
        one, many = (run_tenon(self.model(*outputs), self.feeds, "--threads", n) for n in (1, 5))
        assert_close(many, one, rtol=0, atol=0)


def run_unfused(model, feeds):
    """The oracle for what ONNX Runtime does not take."""
    return run_tenon(model, feeds, "--no-optimize")
