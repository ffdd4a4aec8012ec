"""Time `tenon check` on the benchmark's networks, and on graphs of 10,000 to 100,000 nodes.

Each figure is the median wall time of the whole command. It exits with 1 if a network takes 0.3 s,
or if time grows much faster than the graph.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from cases import MAIN
from onnx import helper, numpy_helper

HERE = Path(__file__).resolve().parent
TARGETS = ["metis", "coelanox", "webgpu", "cpu"]
NODE_COUNTS = [10_000, 30_000, 100_000]
RUNS = 5
LONGEST_SECONDS = 0.3
MOST_GROWTH_PER_NODE = 2.0  # caches make a large graph somewhat slower for each node


def seconds(command: list[str]) -> float:
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        times.append(time.perf_counter() - start)
        if done.returncode not in (0, 1):
            sys.exit(done.stderr)
    return statistics.median(times)


def time_targets(tenon: Path, model: Path, sizes: dict[str, int]) -> list[float]:
    """For each target, and then for none, which tries them all."""
    command = [
        str(tenon),
        "check",
        str(model),
        *(f"--dim={name}={size}" for name, size in sizes.items()),
    ]
    return [seconds([*command, "--target", target]) for target in TARGETS] + [seconds(command)]


def long_network(node_count: int) -> onnx.ModelProto:
    """Residual blocks, with nodes to rewrite and obstacles that give the partitioner work."""
    choose = random.Random(0).choice
    nodes, last = [], "x"
    for block in range(node_count // 4):
        a, b, c, total = (f"{name}{block}" for name in "abcs")
        kernel = choose([1, 3])
        nodes += [
            helper.make_node("Conv", [last, f"w{kernel}"], [a], auto_pad="SAME_UPPER"),
            helper.make_node("Relu", [a], [b]),
            helper.make_node(choose(["Sigmoid", "Neg", "HardSwish"] * 10 + ["Sin"]), [b], [c]),
            helper.make_node("Add", [last, c], [total]),
        ]
        last = total
    ends = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 8, 4, 4])
        for name in ("x", last)
    ]
    weights = [numpy_helper.from_array(np.ones((8, 8, k, k), np.float32), f"w{k}") for k in (1, 3)]
    graph = helper.make_graph(nodes, "long", ends[:1], ends[1:], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def print_row(name: str, times: list[float]) -> None:
    print(f"| {name} | " + " | ".join(f"{1000 * each:.0f}" for each in times) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenon", type=Path, default=HERE.parent / "build/tenon")
    parser.add_argument(
        "--folder", type=Path, default=HERE.parent / "build/bench", help="keeps the exports"
    )
    args = parser.parse_args()
    if missing := [case.name for case in MAIN if not case.model(args.folder).exists()]:
        subprocess.run([sys.executable, HERE / "export.py", args.folder, *missing], check=True)

    print("| `check`, ms | " + " | ".join(TARGETS) + " | no target |")
    print("|---|" + "--:|" * (len(TARGETS) + 1))
    slowest = 0.0
    for case in MAIN:
        times = time_targets(args.tenon, case.model(args.folder), case.sizes)
        print_row(case.name, times)
        slowest = max(slowest, *times)

    per_node = []
    with tempfile.TemporaryDirectory() as scratch:
        for count in NODE_COUNTS:
            onnx.save(long_network(count), path := Path(scratch, "long.onnx"))
            times = time_targets(args.tenon, path, {})
            print_row(f"{count:,} nodes", times)
            per_node.append([each / count for each in times])
    growth = max(large / small for small, large in zip(per_node[0], per_node[-1], strict=True))
    print(f"\nThe slowest network takes {slowest:.2f} s; time per node grows {growth:.2f}x.")
    sys.exit(slowest >= LONGEST_SECONDS or growth > MOST_GROWTH_PER_NODE)


if __name__ == "__main__":
    main()
