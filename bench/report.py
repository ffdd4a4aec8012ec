"""Turn results into the tables of docs/performance.md, between its markers."""

import statistics
from collections.abc import Iterable
from pathlib import Path

import chart
from peers import ONNX_RUNTIME, ONNX_RUNTIME_EXACT, OPENVINO
from results import TENON, TENON_FLOAT, Measurement, Results

END = "<!-- End of what it writes. -->"
CHART = "performance.svg"
PEERS = (ONNX_RUNTIME, OPENVINO)
ENGINES = (TENON, *PEERS)


def lead(times: dict[str, list[float]], peer: str) -> float:
    """The peer's time over tenon's, from the very medians that the tables show."""
    return statistics.median(times[peer]) / statistics.median(times[TENON])


def ratio(value: float) -> str:
    return f"{value:.2f}" if value >= 1 else f"**{value:.2f}, slower**"


def time_of(times: dict[str, list[float]], engine: str) -> str:
    value = statistics.median(times[engine])
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [heads, ["---", *["--:"] * (len(heads) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def threads_name(threads: int) -> str:
    return f"{threads} thread{'s' * (threads > 1)}"


def by_threads(found: list[Measurement]) -> dict[int, list[Measurement]]:
    counts = sorted({m.threads for m in found})
    return {count: [m for m in found if m.threads == count] for count in counts}


def latency_table(found: list[Measurement], peak_gflops: float) -> str:
    def row(m: Measurement) -> list[str]:
        gflops = m.operations / statistics.median(m.rounds_ms[TENON]) / 1e6
        return [
            m.case,
            *(time_of(m.rounds_ms, engine) for engine in ENGINES),
            *(ratio(lead(m.rounds_ms, peer)) for peer in PEERS),
            f"{gflops / peak_gflops / m.threads:.0%}",
            f"{m.error:.0e}",
        ]

    means = [statistics.geometric_mean(lead(m.rounds_ms, peer) for m in found) for peer in PEERS]
    heads = [threads_name(found[0].threads), *(f"{engine}, ms" for engine in ENGINES)]
    heads += [*(f"Against {peer}" for peer in PEERS), "Share of peak", "Error"]
    return table(
        heads, [*map(row, found), ["Geometric mean", "", "", "", *map(ratio, means), "", ""]]
    )


def start_table(found: list[Measurement]) -> str:
    heads = ["Start-up", *(f"{engine}, ms" for engine in ENGINES), f"Against {ONNX_RUNTIME}"]
    rows = (
        [
            m.case,
            *(time_of(m.starts_ms, e) for e in ENGINES),
            ratio(lead(m.starts_ms, ONNX_RUNTIME)),
        ]
        for m in found
    )
    return table(heads, rows)


def memory_table(found: list[Measurement]) -> str:
    heads = ["Peak memory", *(f"{engine}, MB" for engine in ENGINES)]
    return table(heads, ([m.case, *(f"{m.memory_mb[e]:.0f}" for e in ENGINES)] for m in found))


def quantized_table(found: list[Measurement]) -> str:
    engines = (TENON, ONNX_RUNTIME_EXACT, ONNX_RUNTIME, TENON_FLOAT)
    heads = [threads_name(found[0].threads), *(f"{engine}, ms" for engine in engines)]
    heads += ["Against exact", "Against default", "Package, MB", "Of float32", "Error"]
    rows = (
        [
            m.case,
            *(time_of(m.rounds_ms, engine) for engine in engines),
            *(ratio(lead(m.rounds_ms, peer)) for peer in (ONNX_RUNTIME_EXACT, ONNX_RUNTIME)),
            f"{m.package_mb[TENON]:.1f}",
            f"{m.package_mb[TENON] / m.package_mb[TENON_FLOAT]:.0%}",
            f"{m.error:.0e}",
        ]
        for m in found
    )
    return table(heads, rows)


def figures(results: Results) -> str:
    peak = results.peak_gflops
    parts = [f"{results.machine}; {peak:.0f} GFLOP/s a core at best. {results.versions}."]
    if results.main:
        groups = list(by_threads(results.main).values())
        parts += ["### The ten networks", f"![tenon's speed against each peer]({CHART})"]
        parts += [latency_table(group, peak) for group in groups]
        parts += [f"### Start-up and memory, on {threads_name(groups[-1][0].threads)}"]
        parts += [start_table(groups[-1]), memory_table(groups[-1])]
    if results.variants:
        parts += ["### Other sizes and networks"]
        parts += [latency_table(group, peak) for group in by_threads(results.variants).values()]
    if results.quantized:
        parts += ["### Quantized networks"]
        parts += map(quantized_table, by_threads(results.quantized).values())
    return "\n\n".join(parts)


def replace_section(docs: Path, benchmark: str, text: str) -> None:
    page, begin = docs / "performance.md", f"<!-- bench/{benchmark}.py writes what follows. -->"
    before, rest = page.read_text().split(begin)
    page.write_text(f"{before}{begin}\n\n{text.strip()}\n\n{END}{rest.split(END, 1)[1]}")


def update_docs(results: Results, docs: Path) -> None:
    replace_section(docs, "run", figures(results))
    panels = {
        threads_name(threads): {m.case: [lead(m.rounds_ms, peer) for peer in PEERS] for m in group}
        for threads, group in by_threads(results.main).items()
    }
    (docs / CHART).write_text(chart.draw(panels, [f"against {peer}" for peer in PEERS]))
