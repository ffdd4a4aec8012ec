"""Hands traces to the library in its binary form. All traces of one function share one copy of the
weights, which is written to a file piece by piece."""

import json
import shutil
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ._call import Key
from ._trace import Description, Trace, describe, identity, raw

MAGIC = b"\x89MLXIR\r\n"
ALIGNMENT = 64
HEAD = len(MAGIC) + 8


class Bounds(NamedTuple):
    name: str
    least: int
    most: int


@dataclass
class Interface:
    """What the model's inputs and outputs have beyond what a trace says."""

    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()
    axes: Mapping[Key, Mapping[int, str]] = field(default_factory=dict)
    may_be_empty: frozenset[Key] = frozenset()
    bounds: list[Bounds] = field(default_factory=list)


def _rename(graph: Description, interface: Interface) -> None:
    given = [*interface.input_names, *interface.output_names]
    for kind, names in (("inputs", interface.input_names), ("outputs", interface.output_names)):
        if names and len(names) != len(graph[kind]):
            raise ValueError(f"there are {len(names)} names for {len(graph[kind])} {kind}")
    if len(set(given)) < len(given) or not all(isinstance(x, str) and x for x in given):
        raise ValueError(f"the names of inputs and outputs must be distinct texts, but are {given}")
    aside = "_" * max(map(len, given), default=0)
    new = {name: name + aside for name in given}
    new |= {
        x["name"]: name for x, name in zip(graph["inputs"], interface.input_names, strict=False)
    }
    for section in ("inputs", "outputs", "constants", "tensors"):
        for entry in graph[section]:
            entry["name"] = new.get(entry["name"], entry["name"])
    for entry in graph["keyword_inputs"]:
        entry["tensor"] = new.get(entry["tensor"], entry["tensor"])
    for node in graph["nodes"]:
        for side in ("inputs", "outputs"):
            node[side] = [new.get(name, name) for name in node[side]]
    for output, name in zip(graph["outputs"], interface.output_names, strict=False):
        graph["nodes"].append({"op": "Copy", "inputs": [output["name"]], "outputs": [name]})
        output["name"] = name


def _guard(graph: Description, inputs: dict[Key, Description], interface: Interface) -> None:
    """Each output waits for the checks, and keeps its name."""
    for number, bounds in enumerate(interface.bounds):
        key, axis = next(
            (key, axis)
            for key, axes in interface.axes.items()
            for axis, name in axes.items()
            if name == bounds.name
        )
        producers = {name: node for node in graph["nodes"] for name in node["outputs"]}
        for name in dict.fromkeys(x["name"] for x in graph["outputs"] if x["name"] in producers):
            unchecked = f"{name} before check {number}"
            producers[name]["outputs"] = [
                unchecked if each == name else each for each in producers[name]["outputs"]
            ]
            graph["nodes"].append(
                {
                    "op": "RequireSize",
                    "inputs": [unchecked, inputs[key]["name"]],
                    "outputs": [name],
                    "arguments": [axis, *bounds],
                }
            )


class TraceFiles:
    def __init__(self, folder: Path) -> None:
        self.first, self.second = folder / "first", folder / "second"
        self.first.touch()
        self.start = self.size = 0
        self.places: dict[Any, tuple[int, Any]] = {}  # the bytes are held, so no address recurs

    def _offsets(self, trace: Trace) -> list[int]:
        offsets = []
        with self.first.open("r+b") as file:
            for _, array in trace.constants:
                data = raw(array)
                key = identity(data)
                if key not in self.places:
                    self.places[key] = self.size, data
                    file.seek(self.start + self.size)
                    file.write(data.data)
                    self.size += data.size + file.write(bytes(-data.size % ALIGNMENT))
                offsets.append(self.places[key][0])
        return offsets

    def _describe(self, trace: Trace, interface: Interface) -> Description:
        graph = trace.graph(wraps=False)
        graph["tensors"] = [describe(*t) for node in trace.primitives for t in node["outputs"]]
        for entry, offset in zip(graph["constants"], self._offsets(trace), strict=True):
            entry["offset"] = offset
        inputs = dict(zip(trace.keys, graph["inputs"], strict=True))
        for key, axes in interface.axes.items():
            inputs[key]["axis_names"] = [axes.get(i) for i in range(len(inputs[key]["shape"]))]
            inputs[key]["may_be_empty"] = key in interface.may_be_empty
        _rename(graph, interface)
        _guard(graph, inputs, interface)
        return graph

    def _make_room(self, length: int) -> None:
        """The description is padded, so that the next one fits without moving the weights."""
        start = (HEAD + 2 * length) // ALIGNMENT * ALIGNMENT + ALIGNMENT
        moved = self.first.with_name("moved")
        with self.first.open("rb") as old, moved.open("wb") as new:
            old.seek(self.start)
            new.seek(start)
            shutil.copyfileobj(old, new)
        moved.replace(self.first)
        self.start = start

    def write(
        self, first: Trace, second: Trace | None = None, interface: Interface | None = None
    ) -> dict[str, Any]:
        """Gives the options that go with the file `first`, until the next call."""
        interface = interface or Interface()
        if self.start == 0:
            self._make_room(400 * len(first.primitives))
        if second:
            graph = self._describe(second, interface) | {"shares_weights": True}
            text = json.dumps(graph, default=str).encode()
            self.second.write_bytes(MAGIC + struct.pack("<Q", len(text)) + text)
        text = json.dumps(self._describe(first, interface), default=str).encode()
        if HEAD + len(text) > self.start:
            self._make_room(len(text))
        with self.first.open("r+b") as file:
            file.write(MAGIC + struct.pack("<Q", self.start - HEAD) + text.ljust(self.start - HEAD))
        return {"second_trace": self.second} if second else {}
