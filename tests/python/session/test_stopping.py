"""Timeouts, cancels and signals end work that would take far longer.

The bounds are on CPU time, which a busy machine does not stretch.
"""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenon
from support import assert_close, endless_loop, make_graph, make_model, node, one_node, randn, save
from support import tenon as command

MOST_CPU_SECONDS = 2
TRUE = np.array(True)


def zeros(*shape, dtype=np.float32):
    """Takes no memory, since nothing writes to it."""
    return np.zeros(shape, dtype)


def on_inputs(op, feeds, weights=None, **attributes):
    return one_node(op, feeds, weights, **attributes), feeds


def convolution(channels, **attributes):
    weights = {"w": zeros(channels, 1, 400, 400)}
    return on_inputs("Conv", {"x": zeros(1, channels, 1000, 1000)}, weights, **attributes)


def pooling(op):
    return on_inputs(op, {"x": zeros(1, 1, 1400, 1400)}, kernel_shape=[700, 700])


def recurrence():
    weights = {"w": zeros(1, 2048, 1), "r": zeros(1, 2048, 2048)}
    feeds = {"x": zeros(12000, 1, 1)}
    return on_inputs("RNN", feeds, weights, hidden_size=2048)


def regular_expression():
    feeds = {"x": np.array(["a" * 10**7], object)}
    model = one_node("RegexFullMatch", {"x": ("object", [1])}, pattern="(a*){300}", opset=20)
    return model, feeds


LONG = {
    "MaxPool": lambda: pooling("MaxPool"),
    "LpPool": lambda: pooling("LpPool"),
    "Conv": lambda: convolution(1),
    "depthwise": lambda: convolution(2, group=2),
    "ConvInteger": lambda: on_inputs(
        "ConvInteger",
        {"x": zeros(1, 1, 1000, 1000, dtype=np.uint8)},
        {"w": zeros(1, 1, 400, 400, dtype=np.uint8)},
    ),
    "MatMul": lambda: on_inputs("MatMul", {"a": zeros(12000, 8000), "b": zeros(8000, 8000)}),
    "packed": lambda: on_inputs("MatMul", {"a": zeros(100000, 2000)}, {"b": zeros(2000, 2000)}),
    "Attention": lambda: on_inputs(
        "Attention", {name: zeros(1, 1, 200000, 8) for name in "qkv"}, opset=23
    ),
    "RNN": recurrence,
    "Det": lambda: on_inputs("Det", {"x": np.eye(3000, dtype=np.float32)}),
    "RoiAlign": lambda: on_inputs(
        "RoiAlign",
        {"x": zeros(1, 1, 8, 8), "rois": np.float32([[0, 0, 7, 7]]), "of": np.int64([0])},
        output_height=400,
        output_width=400,
        sampling_ratio=256,
    ),
    "RegexFullMatch": regular_expression,
}


class Stopwatch:
    def __enter__(self):
        self.start = time.process_time()

    def __exit__(self, *_):
        assert time.process_time() - self.start < MOST_CPU_SECONDS


def terminated_soon():
    options = tenon.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    return options


@pytest.mark.parametrize("threads, optimize", [(1, True), (2, True), (1, False)])
@pytest.mark.parametrize("name", LONG)
def test_a_cancel_acts_inside_an_operator(name, threads, optimize):
    model, feeds = LONG[name]()
    session = tenon.InferenceSession(model, threads=threads, optimize=optimize)
    with Stopwatch(), pytest.raises(tenon.CancelledError):
        session.run(None, feeds, terminated_soon())


def test_the_timeout_acts_inside_an_operator(tmp_path):
    model = save(pooling("MaxPool")[0], tmp_path / "m")
    done = command("run", model, "--timeout", 0.2, "--threads", 1, ok=(1, 2), timeout=30)
    assert "--timeout" in done.stderr


def pooled_ones(size, kernel, given=()):
    """Adds to x the sum of a pool over ones, whose `size` is a constant or follows from x."""
    nodes = [
        *given,
        node("Expand", "one size", "ones"),
        node("LpPool", "ones", "pooled", kernel_shape=[kernel, kernel], p=1),
        node("ReduceSum", "pooled", "total", keepdims=0),
        node("Add", "x total", "y"),
    ]
    ports = {"x": ("float32", ["n", "c", "h", "w"])}
    return make_model(nodes, ports, ["y"], {"one": np.float32([1])} | size)


def test_a_cancelled_run_keeps_nothing_that_it_half_computed():
    model = pooled_ones({}, 80, [node("Shape", "x", "size")])
    session, feeds = tenon.InferenceSession(model, threads=1), {"x": zeros(1, 1, 160, 160)}
    with pytest.raises(tenon.CancelledError):
        session.run(None, feeds, terminated_soon())
    assert_close(session.run(None, feeds)[0], np.full((1, 1, 160, 160), 81**2 * 80**2, np.float32))


def slow_to_fold():
    return pooled_ones({"size": np.int64([1, 1, 360, 360])}, 180)


LOADERS = {
    "session": lambda model, _, **options: tenon.InferenceSession(model, **options),
    "convert": lambda model, path, **options: tenon.convert(model, path, target="cpu", **options),
    "package": tenon.package,
}


@pytest.mark.parametrize("loader", LOADERS)
def test_the_timeout_acts_while_loading(loader, tmp_path):
    with Stopwatch(), pytest.raises(tenon.LimitError, match="loading passed its timeout"):
        LOADERS[loader](slow_to_fold(), tmp_path / "out", timeout=0.05)
    assert not os.listdir(tmp_path)


@pytest.fixture(params=[KeyboardInterrupt, TimeoutError])
def raised_by_signal(request):
    """The exception that a signal's handler raises once the test has computed for a moment."""

    def handler(*_):
        raise request.param

    before = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.08)
    yield request.param
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("loader", LOADERS)
def test_a_signal_acts_while_loading(loader, raised_by_signal, tmp_path):
    model = save(slow_to_fold(), tmp_path / "m.onnx")
    with Stopwatch(), pytest.raises(raised_by_signal):
        LOADERS[loader](model, tmp_path / "out")
    assert os.listdir(tmp_path) == ["m.onnx"]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_signal_acts_in_each_run_and_leaves_the_session_usable(threads, raised_by_signal):
    ports = {"x": ("float32", [1, 1, "h", "w"])}
    model = one_node("MaxPool", ports, kernel_shape=[700, 700])
    session = tenon.InferenceSession(model, threads=threads)
    for _ in range(2):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with Stopwatch(), pytest.raises(raised_by_signal):
            session.run(None, {"x": zeros(1, 1, 1400, 1400)})
        assert session.run(None, {"x": np.ones((1, 1, 700, 700), np.float32)})[0].item() == 1


def test_terminate_is_never_lost():
    session = tenon.InferenceSession(endless_loop(), threads=1, timeout=30)
    feeds = {port.name: zeros(*port.shape) for port in session.get_inputs()}
    with ThreadPoolExecutor(1) as thread:
        for _ in range(200):
            options = tenon.RunOptions()
            run = thread.submit(session.run, None, feeds, options)
            time.sleep(0)
            options.terminate = True
            assert isinstance(run.exception(), tenon.CancelledError)


def test_a_late_terminate_ends_no_other_run(monkeypatch):
    feeds, options = {"x": randn(2)}, tenon.RunOptions()
    session = tenon.InferenceSession(one_node("Neg", feeds))
    call = session._options.call

    def call_and_then_terminate(*arguments):
        call(*arguments)
        options.terminate = True

    monkeypatch.setattr(session._options, "call", call_and_then_terminate)
    session.run(None, feeds, options)
    assert_close(session.run(None, feeds)[0], -feeds["x"])


ANY = ("float32", None)


def around(kind, step, level):
    """A node from v{level} to o{level}, whose subgraph has `step`, from and to the level below."""
    given, made, inner, result = f"v{level}", f"o{level}", f"v{level - 1}", f"o{level - 1}"
    if kind == "Loop":
        ports = {f"i{level}": np.int64(0), f"c{level}": TRUE, inner: ANY}
        steps = [step, node("Identity", f"c{level}", f"k{level}")]
        body = make_graph(steps, ports, {f"k{level}": TRUE, result: ANY})
        return node("Loop", ["turns", "", given], made, body=body)
    if kind == "Scan":
        body = make_graph([step], {inner: ANY, f"i{level}": ANY}, {result: ANY})
        return node("Scan", [given, "items"], made, body=body, num_scan_inputs=1)
    steps = [node("Identity", given, inner), step]
    taken = make_graph(steps, {}, {result: ANY})
    return node("If", "yes", made, then_branch=taken, else_branch=invalid_branch(level))


def invalid_branch(level):
    return make_graph([node("Squeeze", "x first", f"s{level}")], {}, {f"s{level}": ANY})


def test_nested_branches_that_are_all_invalid_do_not_double_the_work():
    """Inference finds each fault after the levels below, and no weaker shape cures it."""
    step = node("Neg", "x", "o0")
    for level in range(1, 29):
        steps = [step, node("Squeeze", "pair first", f"s{level}")]
        invalid = make_graph(steps, {}, {f"s{level}": ANY})
        valid = make_graph([node("Neg", "x", f"t{level}")], {}, {f"t{level}": ANY})
        step = node("If", "yes", f"o{level}", then_branch=valid, else_branch=invalid)
    feeds = {"x": randn(2), "yes": TRUE}
    model = make_model([step], feeds, {"o28": ANY}, {"first": np.int64([0]), "pair": randn(2)})
    with Stopwatch():
        assert_close(tenon.InferenceSession(model).run(None, feeds)[0], -feeds["x"])


def nested(kinds, depth):
    step = node("Concat", "v0 v0", "o0", axis=0)
    for level in range(1, depth + 1):
        step = around(kinds[level % len(kinds)], step, level)
    feeds = {"x": randn(2), "turns": np.array(1), "items": randn(1), "yes": TRUE}
    nodes = [node("Identity", "x", f"v{depth}"), step]
    return make_model(nodes, feeds, {f"o{depth}": ANY}, {"first": np.int64([0])}), feeds


@pytest.mark.parametrize("kinds", ["Loop", "Scan", "If", "Loop If Scan"])
def test_nesting_does_not_double_the_work(kinds, tmp_path):
    model, feeds = nested(kinds.split(), 28)
    limit = {"max_nodes": 20000}  # which counts each repeated pass over a subgraph
    with Stopwatch():
        tenon.check(model, "webgpu", **limit)
        tenon.package(model, tmp_path / "p", **limit)
        for source in model, tenon.convert(model, **limit), tmp_path / "p":
            (result,) = tenon.InferenceSession(source, **limit).run(None, feeds)
            assert_close(result, np.tile(feeds["x"], 2))
