"""A function with its example arguments, seen as a function of a flat list of arrays."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import mlx.core as mx
import numpy as np
from mlx.nn.layers.base import Module
from mlx.utils import tree_flatten

Key = int | str  # an argument's position or keyword; "0.mask" is an item inside one
Arrays = dict[Key, mx.array]


def _substituted(value: Any, key: Key, replace: Callable[[Key, Any], Any]) -> Any:
    """Rebuilds only the containers that hold arrays, so that the others keep their identity."""
    if isinstance(value, mx.array | np.ndarray):
        return replace(key, value)
    if isinstance(value, Module) or not isinstance(value, list | tuple | dict):
        return value
    old = dict(value) if isinstance(value, dict) else dict(enumerate(value))
    new = {name: _substituted(item, f"{key}.{name}", replace) for name, item in old.items()}
    if all(new[name] is item for name, item in old.items()):
        return value
    if isinstance(value, dict):
        return new
    return getattr(type(value), "_make", type(value))(new.values())


@contextmanager
def uncompiled() -> Iterator[None]:
    """On a CPU, MLX would start a C++ compiler for each fused kernel."""
    mx.disable_compile()
    try:
        yield
    finally:
        if "MLX_DISABLE_COMPILE" not in os.environ:
            mx.enable_compile()


@dataclass(frozen=True)
class Call:
    fun: Callable[..., Any]
    arguments: Mapping[Key, Any]
    example: Arrays  # in the order of the model's inputs
    positional: frozenset[Key]

    @classmethod
    def of(cls, fun: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Call":
        if not callable(fun):
            raise TypeError(f"fun must be a function or a module, not {type(fun).__name__}")
        found: Arrays = {}

        def note(key: Key, array: Any) -> None:
            found[key] = mx.array(array) if isinstance(array, np.ndarray) else array

        for position, value in enumerate(args):
            _substituted(value, position, note)
        positional = list(found)
        for keyword, value in kwargs.items():
            _substituted(value, keyword, note)
        order = [*positional, *sorted(found.keys() - positional, key=str)]
        arguments: dict[Key, Any] = dict([*enumerate(args), *kwargs.items()])
        return cls(fun, arguments, {key: found[key] for key in order}, frozenset(positional))

    def __call__(self, arrays: Arrays) -> list[mx.array]:
        given = {
            k: _substituted(v, k, lambda key, _: arrays[key]) for k, v in self.arguments.items()
        }
        result = self.fun(
            *(value for key, value in given.items() if isinstance(key, int)),
            **{key: value for key, value in given.items() if isinstance(key, str)},
        )
        pairs: Any = tree_flatten(result)
        outputs = [leaf for _, leaf in pairs if leaf is not None]
        if not outputs:
            raise ValueError(f"fun must return at least one array, but returned {result!r}")
        return outputs

    def evaluate(self, arrays: Arrays) -> list[mx.array]:
        """The function gets copies, as it may assign to their items."""
        with uncompiled():
            outputs = self({key: mx.array(array) for key, array in arrays.items()})
            mx.eval(outputs)
        return outputs
