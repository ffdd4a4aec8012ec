"""The cases of test_rules.py. Each module here has a list CASES, and every rule needs one.

    Case("neg_as_product", "Neg", 13, [floats(2, 3)])

An input is floats(...) or ints(...), which are drawn afresh; an array; const(array), which is an
initializer; or None, which is omitted.
"""

import importlib
import os
import pkgutil
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import helper

from support import SANITIZER_OPTIONS, TENON, make_model


@dataclass
class Drawn:
    """Random numbers. `dims` declares the input's shape, if that is not to be `shape` itself."""

    shape: tuple
    dtype: type
    low: float | None
    high: float | None
    extreme: bool = False
    dims: list | None = None

    def ordinary(self, rng):
        if np.dtype(self.dtype).kind != "f":
            return np.asarray(rng.integers(self.low, self.high, self.shape)).astype(self.dtype)
        if self.low is None and self.high is None:
            return np.asarray(rng.standard_normal(self.shape)).astype(self.dtype)
        low = self.high - 4 if self.low is None else self.low
        high = self.low + 4 if self.high is None else self.high
        return np.asarray(rng.uniform(low, high, self.shape)).astype(self.dtype)

    def extremes(self, rng):
        """Finite values where formulas overflow, vanish or cancel, among ordinary ones."""
        if not self.extreme:
            return self.ordinary(rng)
        limits = np.finfo(self.dtype)
        sizes = [0, 1e-30, 1e-22, 1e-8, 1e-4, 1 - limits.epsneg, 1, 17, 89, 104, 750, 1e9, 1e20]
        sizes = np.minimum([*sizes, limits.max * 0.9], limits.max)
        values = rng.choice(sizes, self.shape) * rng.choice([-1, 1], self.shape)
        values = np.where(rng.random(self.shape) < 0.8, values, self.ordinary(rng))
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        return np.asarray(np.clip(values, low, high)).astype(self.dtype)


@dataclass
class Constant:
    array: np.ndarray


def floats(*shape, dtype=np.float32, low=None, high=None, extreme=True, dims=None):
    return Drawn(shape, dtype, low, high, extreme, dims)


def ints(*shape, low=0, high=10, dtype=np.int64, dims=None):
    """From `low` to below `high`."""
    return Drawn(shape, dtype, low, high, dims=dims)


def const(array):
    return Constant(np.asarray(array))


@dataclass
class Case:
    """One node for `rule` to rewrite. `oracle` maps the inputs to the list of outputs, in place
    of ONNX Runtime. Nodes in `before` read the inputs as x0, x1... and make `node_inputs`."""

    rule: str
    op: str
    opset: int
    inputs: list
    attributes: dict = field(default_factory=dict)
    outputs: int = 1
    domain: str = ""
    oracle: Callable | None = None
    rtol: float = 1e-4
    atol: float = 1e-5
    before: Sequence = ()
    node_inputs: list | None = None

    def draw(self, seed, extreme):
        """An array, or None, for each input."""
        rng = np.random.default_rng(seed)

        def value(item):
            if isinstance(item, Drawn):
                return item.extremes(rng) if extreme else item.ordinary(rng)
            return item.array if isinstance(item, Constant) else item

        return [value(item) for item in self.inputs]

    def model(self):
        names, inputs, initializers = [], {}, {}
        for index, (item, array) in enumerate(zip(self.inputs, self.draw(0, False), strict=True)):
            names.append("" if item is None else f"x{index}")
            if isinstance(item, Constant):
                initializers[names[-1]] = array
            elif item is not None:
                inputs[names[-1]] = (array.dtype, getattr(item, "dims", None) or array.shape)
        outputs = [f"y{index}" for index in range(self.outputs)]
        node = helper.make_node(
            self.op, self.node_inputs or names, outputs, domain=self.domain, **self.attributes
        )
        domains = {self.domain: 1} if self.domain else None
        opset = max(self.opset, 17) if self.domain else self.opset
        nodes = [*self.before, node]
        return make_model(nodes, inputs, outputs, initializers, opset=opset, domains=domains)


def all_cases():
    modules = [each.name for each in pkgutil.iter_modules(__path__)]
    return [
        case for name in modules for case in importlib.import_module(f"{__name__}.{name}").CASES
    ]


def driver(*args):
    """What tests/tools/rule_driver.c prints."""
    done = subprocess.run(
        [TENON.with_name("rule_driver"), *args],
        capture_output=True,
        text=True,
        env=os.environ | SANITIZER_OPTIONS,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def table_entries():
    """(domain, name, first opset, rules) for each entry of the operator table."""
    rows = [line.split() for line in driver("entries").splitlines()]
    return [(*name.split(":"), int(since), rules) for name, since, *rules in rows]
