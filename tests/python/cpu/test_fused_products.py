"""Linear layers, products of stacks, MatMulNBits and recurrences on their vector kernels."""

import ml_dtypes
import numpy as np
import pytest

from fusion_support import Graph, run_unfused
from support import assert_close, make_graph, node, randn, run_tenon


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize("package", [False, True])
def test_a_feed_forward_block_is_two_steps(rows, package):
    g = Graph(opset=20)
    x = g.input(("batch", 2), ("length", rows), 200)
    inner = g.Gelu(g.Add(g.weights(200), g.MatMul(x, g.weights(200, 200, scale=0.1))))
    y = g.Add(x, g.Add(g.MatMul(inner, g.weights(200, 200, scale=0.1)), g.weights(200)))
    assert g.check(y, package=package) == {"Linear": 2}


def test_an_epilogue_passes_a_reshape():
    g = Graph()
    x = g.input(2, 7, 20)
    rows = g.Gemm(g.Reshape(x, [-1, 20]), g.weights(20, 20), g.weights(20), transB=1)
    assert g.check(g.Relu(g.Add(g.Reshape(rows, [2, 7, 20]), x))) == {"Linear": 1}


NO_EPILOGUE = {
    "bias for each row": lambda g, y: [g.Add(y, g.weights(6, 1))],
    "bias that adds an axis": lambda g, y: [g.Add(y, g.weights(1, 1, 6))],
    "residual that widens": lambda g, y: [g.Add(y, g.input(2, 6, 6))],
    "bias after other rows": lambda g, y: [g.Add(g.Reshape(y, [12, 3]), g.weights(3))],
    "product is an output": lambda g, y: [g.Relu(y), y],
    "added to itself": lambda g, y: [g.Add(y, y)],
}


@pytest.mark.parametrize("name", NO_EPILOGUE)
def test_what_is_no_epilogue(name):
    g = Graph()
    outputs = NO_EPILOGUE[name](g, g.MatMul(g.input(6, 9), g.weights(9, 6)))
    assert g.check(*outputs) == {"Linear": 1, "Elementwise": 1}


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_every_gemm(constant, trans_a, trans_b):
    g = Graph()
    a = g.input(*(7, 19)[:: -1 if trans_a else 1])
    b = (g.weights if constant else g.input)(*(19, 35)[:: -1 if trans_b else 1])
    y = g.Gemm(a, b, g.input(7, 1), alpha=0.5, beta=-2.0, transA=trans_a, transB=trans_b)
    assert "Gemm" not in g.check(y)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 1, 7, 5), (3, 5, 70)),
        ((3, 2, 1, 9), (9, 300)),
        ((4, 1), (2, 1, 6)),
        ((2, 9, 4), (2, 4, 1)),
        ((2, 3, 0), (2, 0, 4)),
        ((130, 40), (40, 33)),
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_stacks(left, right, transposed):
    g = Graph()
    perm = [*range(len(right) - 2), len(right) - 1, len(right) - 2]
    b = (
        g.Transpose(g.input(*(right[i] for i in perm)), perm=perm)
        if transposed
        else g.input(*right)
    )
    assert g.check(g.MatMul(g.input(*left), b))["StackedMatMul"] == 1


def test_transposes_of_a_stack_are_strides():
    g = Graph()
    a = g.Transpose(g.input(5, 3, 8), perm=[1, 0, 2])
    y = g.MatMul(a, g.Transpose(g.input(9, 3, 8), perm=[1, 2, 0]))
    assert g.check(y, g.MatMul(a, g.input(8, 4))) == {"StackedMatMul": 2}


@pytest.mark.parametrize("length", [1, 9])
def test_tied_embeddings_are_not_copied(length):
    g = Graph()
    table = g.weights(700, 24)
    x = g.Gather(table, g.input(value=np.arange(length)[None] * 7))
    y = g.MatMul(x, g.Transpose(table))
    assert g.check(y, package=True) == {"Gather": 1, "StackedMatMul": 1}


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, np.uint8), (4, np.float32), (8, np.uint8)]
)
def test_few_bit_weights(rng, rows, bits, zeros):
    g = Graph()
    columns, depth, blocks = 75, 88, 3
    operands = [rng.integers(256, size=(columns, blocks, 32 * bits // 8), dtype=np.uint8)]
    operands.append(g.weights(columns * blocks, scale=0.1 / 2**bits))
    if zeros:
        count = blocks if zeros == np.float32 else -(-blocks * bits // 8)
        operands.append(
            rng.integers(256 if zeros == np.uint8 else 16, size=columns * count).astype(zeros)
        )
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": 32}
    y = g.MatMulNBits(g.input(rows, depth), *operands, domain="com.microsoft", **attributes)
    g.check(g.Cast(y, to=1))


def test_threads_do_not_change_products():
    g = Graph()
    x = g.input(300, 192)
    g.check_threads(g.MatMul(x, g.weights(192, 200)), g.MatMul(x, g.input(192, 200)))


GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recur(g, op, units, direction, full=True, layout=0, lengths=(7, 2, 5), **attributes):
    ways, width = 2 if direction == "bidirectional" else 1, GATES[op] * units
    x = g.input(*(("steps", 7), ("batch", len(lengths)))[:: -1 if layout else 1], 10)
    operands = [x, g.weights(ways, width, 10), g.weights(ways, width, units, scale=units**-0.5)]
    if full:
        operands += [g.weights(ways, 2 * width), g.input(value=np.array(lengths, np.int32))]
        state = (ways, len(lengths))[:: -1 if layout else 1]
        operands += [g.input(*state, units) for _ in range(1 + (op == "LSTM"))]
    attributes |= {"hidden_size": units, "direction": direction, "layout": layout}
    return getattr(g, op)(*operands, outputs=2 + (op == "LSTM"), **attributes)


CELLS = [("RNN", {}), ("LSTM", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1})]


@pytest.mark.parametrize(("op", "attributes"), CELLS)
@pytest.mark.parametrize(
    ("units", "direction", "full"),
    [(5, "forward", False), (150, "reverse", True), (70, "bidirectional", True)],
)
@pytest.mark.parametrize("lengths", [(7, 2, 5), (6,)])
def test_recurrences(op, attributes, units, direction, full, lengths):
    g = Graph()
    outputs = recur(g, op, units, direction, full, lengths=lengths, **attributes)
    assert g.check(*outputs, package=full) == {"Recurrence": 1}


@pytest.mark.parametrize("op", GATES)
def test_recurrences_with_the_batch_first(op):
    g = Graph()
    outputs = recur(g, op, 9, "bidirectional", layout=1)
    assert g.check(*outputs, oracle=run_unfused) == {"Recurrence": 1}


@pytest.mark.parametrize(
    "attributes", [{"clip": 0.5}, {"input_forget": 1}, {"activations": ["Sigmoid", "Tanh", "Relu"]}]
)
def test_unusual_cells_keep_their_meaning(attributes):
    g = Graph()
    assert g.check(*recur(g, "LSTM", 6, "forward", **attributes)) == {"LSTM": 1}


@pytest.mark.parametrize(("op", "attributes"), CELLS)
@pytest.mark.parametrize("lengths", [(7, 2, 5), (7,)])
def test_threads_do_not_change_recurrences(op, attributes, lengths):
    g = Graph()
    g.check_threads(*recur(g, op, 270, "bidirectional", lengths=lengths, **attributes))


def test_rows_of_any_size_keep_their_own_accuracy():
    g = Graph()
    sizes = np.float32(10) ** np.arange(-20, 20, dtype=np.float32)[:, None]
    y = g.MatMul(g.input(value=randn(40, 192) * sizes), g.weights(192, 192, scale=0.1))
    g.check(g.Div(y, g.input(value=sizes)))


@pytest.mark.parametrize("isa", ["portable", ""])
def test_a_huge_feature_leaves_alone_the_columns_that_ignore_it(isa):
    g, x, w = Graph(), randn(64, 256), randn(256, 256) / 16
    x[:, 3], w[3, :128] = 1.7e9, 0
    model = g.model(g.MatMul(g.input(value=x), w))
    (y,) = run_tenon(model, g.feeds, env={"TENON_ISA": isa}).values()
    assert_close(y[:, :128], (x.astype(np.float64) @ w[:, :128]).astype(np.float32))


def test_a_row_that_is_not_finite_leaves_its_neighbours_alone():
    g, x = Graph(), randn(41, 1600)
    x[[4, 7, 40], [0, 900, 1599]] = np.nan, np.inf, -np.inf
    y = g.Add(g.MatMul(g.input(value=x), g.weights(1600, 200, scale=0.03)), g.weights(200))
    g.check(g.Tanh(y))
    g.check_threads(y)


def test_a_large_batch_of_sequences():
    g = Graph()
    weights = g.weights(1, 624, 10), g.weights(1, 624, 208, scale=0.1)
    y = g.GRU(g.input(4, 35, 10), *weights, hidden_size=208, linear_before_reset=1)
    g.check(y)
    g.check_threads(y)


def in_16_bits(weights, kind):
    return weights.astype(kind).astype(np.float32)


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("rows", "transposed", "package"), [(1, 0, 0), (2, 1, 1), (70, 1, 0), (9, 0, 1)]
)
def test_weights_that_fit_16_bits_give_the_bits_of_float32_ones(kind, rows, transposed, package):
    def result(weights):
        g = Graph()
        x, matrix = g.input(rows, 300), weights.T.copy() if transposed else weights
        y = g.Relu(g.Gemm(x, matrix, g.weights(250), transB=transposed))
        return run_tenon(g.model(y), g.feeds, "--threads", 3, package=bool(package))[y]

    narrow = in_16_bits(randn(300, 250) * np.logspace(-8, 0, 250, dtype=np.float32), kind)
    wide = narrow.copy()
    wide[-1, -1] += 1e-6
    assert_close(result(narrow)[:, :-1], result(wide)[:, :-1], rtol=0, atol=0)


@pytest.mark.parametrize("kind", [np.float16, ml_dtypes.bfloat16])
def test_a_tied_table_of_16_bits_is_never_widened(kind):
    g = Graph()
    table = g.Cast(randn(300, 64).astype(kind), to=1)
    rows = g.Gather(table, g.input(value=np.array([[3, 299, 0]])))
    assert g.check(g.MatMul(rows, g.Transpose(table)))["Cast"] == 1


@pytest.mark.parametrize(("bits", "block"), [(4, 32), (4, 16), (4, 128), (8, 32), (2, 64)])
@pytest.mark.parametrize("rows", [1, 7, 200])
def test_few_bit_weights_with_rounded_inputs(rng, rows, bits, block):
    g = Graph()
    columns, depth, blocks = 75, 200, -(-200 // block)
    codes = rng.integers(256, size=(columns, blocks, block * bits // 8), dtype=np.uint8)
    scales = g.weights(columns * blocks, scale=0.1 / 2**bits)
    zeros = rng.integers(256, size=columns * -(-blocks * bits // 8), dtype=np.uint8)
    settings = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": 4}
    x = g.input(rows, depth)
    y = g.MatMulNBits(x, codes, scales, zeros, domain="com.microsoft", **settings)
    assert g.check(g.Relu(g.Add(y, g.input(rows, columns))), oracle=run_unfused) == {"Linear": 1}


@pytest.mark.parametrize("turns", [0, 5])
def test_a_loop_packs_the_weights_that_it_carries_and_multiplies_its_sequence_once(turns):
    state, matrix = ("float32", [2, 8]), ("float32", [8, 8])
    body = [
        node("Gather", "input0 turn", "item"),
        node("MatMul", "item w", "fresh"),
        node("MatMul", "h w", "kept"),
        node("Add", "fresh kept", "sum"),
        node("Tanh", "sum", "next"),
        node("Identity", "w", "same"),
        node("Identity", "go", "on"),
    ]
    inputs = {"turn": ("int64", []), "go": ("bool", []), "w": matrix, "h": state}
    outputs = {"on": ("bool", []), "same": matrix, "next": state}
    g = Graph()
    g.input(5, 2, 8)
    start = np.array(turns), np.array(True), g.weights(8, 8), g.input(2, 8)
    results = g.Loop(*start, outputs=2, body=make_graph(body, inputs, outputs))
    assert g.check(*results) == {"Linear": 1, "Loop": 1}
