"""A language model of mlx-lm as a function from tokens and a cache to logits and a cache."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from ..errors import UnsupportedError
from ..session import InferenceSession
from ._binary import Interface
from ._call import Call, Key, uncompiled
from ._trace import Trace, to_numpy
from ._verify import TOLERANCES, TRIES, differences

PAST, PRESENT = "past_key_values.", "present."
EXAMPLE_TOKENS, EXAMPLE_PAST = 3, 5
CHECKED_STEPS = (5, 1, 1, 3)


class _GrowingCache:
    """In front of an attention cache's own class. It keeps every position, as Optimum's decoders
    do, so a sliding window is only a mask."""

    keys: Any
    values: Any
    offset: int

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        self.keys = mx.concatenate([self.keys, keys], axis=2)
        self.values = mx.concatenate([self.values, values], axis=2)
        self.offset += keys.shape[2]
        return self.keys, self.values

    def maybe_trim_front(self) -> None:
        pass

    def make_mask(
        self, length: int, window_size: int | None = None, return_array: bool = False
    ) -> mx.array | str:
        window = window_size or getattr(self, "max_size", None)
        if not window and not return_array:
            return "causal"
        queries = mx.arange(self.offset, self.offset + length)[:, None]
        keys = mx.arange(self.offset + length)[None]
        return (queries >= keys) & (queries < keys + window) if window else queries >= keys


class Slot(NamedTuple):
    name: str  # what follows "past_key_values." and "present."
    cache: Any
    place: str | int  # an attribute of an attention cache, or an index in a recurrent one

    def get(self) -> Any:
        is_attribute = isinstance(self.place, str)
        return getattr(self.cache, str(self.place)) if is_attribute else self.cache[self.place]


def new_cache(model: Any) -> list[Any]:
    if hasattr(model, "make_cache"):
        return list(model.make_cache())
    from mlx_lm.models.cache import make_prompt_cache

    return list(make_prompt_cache(model))


def _slots(caches: Any, prefix: str = "") -> Iterator[Slot]:
    for index, cache in enumerate(caches):
        name = f"{prefix}{index}."
        if hasattr(cache, "caches"):
            yield from _slots(cache.caches, name)
        elif isinstance(getattr(cache, "cache", None), list):
            yield from (Slot(f"{name}state_{i}", cache, i) for i in range(len(cache.cache)))
        elif hasattr(cache, "update_and_fetch") and hasattr(cache, "keys"):
            yield from (Slot(name + "key", cache, "keys"), Slot(name + "value", cache, "values"))
        elif cache is not None:
            raise UnsupportedError(
                f"layer {name[:-1]} has a cache of the kind {type(cache).__name__}, which holds "
                "neither keys and values nor a list of states"
            )


class Decoder:
    def __init__(self, model: Any) -> None:
        if not callable(model) or not (hasattr(model, "make_cache") or hasattr(model, "layers")):
            raise TypeError(f"model must be a language model of mlx-lm, not {type(model).__name__}")
        self.model, self.empty = model, new_cache(model)
        used = copy.deepcopy(self.empty)
        with uncompiled():
            self.vocabulary = model(mx.array([[0, 0]]), cache=used).shape[-1]
        self.filled = {each.name: each for each in _slots(used) if each.get() is not None}

    def step(self, tokens: mx.array, *states: mx.array) -> list[mx.array]:
        caches, given = copy.deepcopy(self.empty), dict(zip(self.filled, states, strict=True))
        slots = [each for each in _slots(caches) if each.name in given]
        for name, cache, place in slots:
            if isinstance(place, int):
                cache[place] = given[name]
                continue
            if not isinstance(cache, _GrowingCache):
                cache.__class__ = type(type(cache).__name__, (_GrowingCache, type(cache)), {})
            setattr(cache, place, given[name])
            cache.offset = given[name].shape[2]
        logits = self.model(tokens, cache=caches)
        return [logits, *(each.get() for each in slots)]

    def _tokens(self, count: int, seed: int) -> mx.array:
        return mx.array(
            np.random.default_rng(seed).integers(0, self.vocabulary, (1, count)), mx.int64
        )

    def call(self, length: int) -> Call:
        """With the cache of a real prompt."""
        states = [self._blank(each) for each in self.filled.values()]
        with uncompiled():
            states = self.step(self._tokens(EXAMPLE_PAST, 0), *states)[1:]
            mx.eval(states)
        return Call.of(self.step, [self._tokens(length, 1), *states], {})

    @staticmethod
    def _blank(slot: Slot) -> mx.array:
        shape = list(slot.get().shape)
        if isinstance(slot.place, str):
            shape[2] = 0
        return mx.zeros(shape, slot.get().dtype)

    def interface(self, takes_many: bool) -> Interface:
        slots = enumerate(self.filled.values(), 1)
        growing: list[Key] = [key for key, each in slots if isinstance(each.place, str)]
        axes: dict[Key, dict[int, str]] = {0: {1: "sequence_length"}} if takes_many else {}
        return Interface(
            ["input_ids", *(PAST + name for name in self.filled)],
            ["logits", *(PRESENT + name for name in self.filled)],
            axes | {key: {2: "past_sequence_length"} for key in growing},
            frozenset(growing),
        )

    def _mismatch(self, session: InferenceSession, tolerance: float, seed: int) -> str | None:
        own = new_cache(self.model)
        states = [to_numpy(self._blank(each)) for each in self.filled.values()]
        names = [port.name for port in session.get_inputs()]
        takes_one = session.get_inputs()[0].shape[1] == 1
        for turn, count in enumerate(CHECKED_STEPS):
            tokens = self._tokens(1 if takes_one else count, 10 * seed + turn)
            with uncompiled():
                want = to_numpy(self.model(tokens, cache=own))
            got, *states = session.run(
                None, dict(zip(names, [to_numpy(tokens), *states], strict=True))
            )
            for fault in differences(["logits"], [got], [want], tolerance):
                return f"in step {turn + 1}, {fault}"
        return None

    def require_match(self, session: InferenceSession, traced: Trace) -> None:
        """From an empty cache, against the model with a cache of its own kind."""
        tolerance = TOLERANCES[traced.coarsest_float]
        tries = range(TRIES if traced.is_coarse else 1)
        if all(fault := self._mismatch(session, tolerance, seed) for seed in tries):
            raise UnsupportedError(f"the decoder would not give MLX's results: {fault}")
