"""What a benchmark run finds."""

from dataclasses import dataclass, field

TENON = "tenon"
TENON_FLOAT = "tenon, float32"


@dataclass
class Measurement:
    """One case on one number of threads. Each dictionary is keyed by engine."""

    case: str
    threads: int
    operations: float
    error: float
    rounds_ms: dict[str, list[float]]
    memory_mb: dict[str, float]
    package_mb: dict[str, float]
    starts_ms: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class Results:
    machine: str
    versions: str
    peak_gflops: float  # of one core
    main: list[Measurement] = field(default_factory=list)
    variants: list[Measurement] = field(default_factory=list)
    quantized: list[Measurement] = field(default_factory=list)
