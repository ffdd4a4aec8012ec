"""ONNX Runtime's own operators, where the random nodes of test_network_properties.py do not reach:
rare forms, results that are only partly defined, and what its own tools write."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime import quantization

import microsoft_cases
import tenon
from microsoft_cases import microsoft
from network_cases import GENERATORS, Dice
from support import assert_close, make_model, node, one_node, randn, run_ort, save
from support import tenon as command

FAMILIES = [name for name, make in GENERATORS.items() if make.__module__ == "microsoft_cases"]


def run(model, feeds, **options):
    session = tenon.InferenceSession(model.SerializeToString(), threads=1, **options)
    names = [each.name for each in model.graph.output]
    return dict(zip(names, session.run(None, feeds), strict=True))


def both(case, other=None):
    """What tenon gives for the case, and ONNX Runtime for it or for another."""
    return run(*case.model(Dice(0))), run_ort(*(other or case).model(Dice(0)))


@pytest.mark.parametrize("family", FAMILIES)
def test_many_more_random_nodes(family):
    for seed in range(100, 200 if "attention" in family else 140):
        dice = Dice(seed)
        case = GENERATORS[family](dice)
        model, feeds = case.model(dice)
        got = run(model, feeds)
        for name, want in run_ort(model, feeds).items():
            label = f"seed {seed}, {name}"
            if case.levels_off and want.dtype.kind in "iu":
                assert (got[name].dtype, got[name].shape) == (want.dtype, want.shape), label
                assert np.abs(got[name].astype(int) - want).max() <= case.levels_off, label
            else:
                assert_close(got[name], want, case.tolerance, case.tolerance, label)


def test_gathering_from_tables_of_narrow_types():
    for seed in range(40):
        model, feeds = microsoft_cases.narrow_table(Dice(seed)).model(Dice(seed))
        microsoft_cases.freeze(model, feeds, ["x0", "x3"])
        assert_close(run(model, feeds), run_ort(model, feeds))


@pytest.mark.parametrize("holder", ["query", "key"])
def test_packed_inputs_give_what_separate_ones_do(holder):
    parts, bias = randn(2, 3, 2, 3, 4), randn(24)
    separate = [parts[..., i, :].reshape(2, 3, 8) for i in range(3)]
    packed = [parts, None, None] if holder == "query" else [separate[0], parts[..., 1:, :], None]
    cases = (
        microsoft("MultiHeadAttention", [*x, bias], {"num_heads": 2}) for x in (packed, separate)
    )
    assert_close(*both(*cases))


def test_packed_zero_points_count_with_g_idx():
    """ONNX Runtime ignores them, so it gets the same numbers as floats."""
    d = Dice(0)
    inputs = [d.normal(3, 32), d.levels(np.uint8, 5, 2, 8), d.normal(5, 2)]
    packed, groups = d.levels(np.uint8, 5, 1), d.below(2, 32, dtype=np.int32)
    cases = (
        microsoft("MatMulNBits", [*inputs, zeros, groups], {"K": 32, "N": 5, "block_size": 16})
        for zeros in (packed, np.hstack([packed & 15, packed >> 4]).astype(np.float32))
    )
    assert_close(*both(*cases), 1e-4, 1e-4)


def test_heads_are_normalized_before_they_turn():
    """ONNX Runtime has this only on GPUs, so it gets heads that are normalized already."""
    for seed in range(8):
        fused, plain = (microsoft_cases.normalized_heads(Dice(seed)) for _ in range(2))
        for i, part in enumerate("qk"):
            given = plain.attributes
            epsilon = given[f"{part}_norm_epsilon"] or given["qk_norm_epsilon"] or 1e-6
            heads = plain.inputs[i].reshape(1, 3, -1, 16)
            heads = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon)
            plain.inputs[i] = (heads * plain.inputs[14 + i]).reshape(1, 3, -1)
        del plain.inputs[14:]
        assert_close(*both(fused, plain))


def test_chunks_that_are_padded_on_the_right():
    """The rows beyond each chunk's tokens, and beyond each sequence, are not defined."""
    for seed in range(20):
        case = microsoft_cases.padded_chunks(Dice(seed))
        got, want = both(case)
        for i, (last, count) in enumerate(zip(case.inputs[5], case.inputs[16], strict=True)):
            assert_close(got["y0"][i, :count], want["y0"][i, :count])
            for cache in ("y1", "y2"):
                assert_close(got[cache][i, :, : last + 1], want[cache][i, :, : last + 1])


def test_a_sliding_cache():
    for seed in range(40):
        d = Dice(seed)
        window, count, before = d.int(1, 4), d.int(1, 6), d.int(0, 12)
        capacity, total = window + d.int(0, 3), before + count
        inputs = [
            d.normal(1, count, 32),
            *d.normal(2, 1, count, 16),
            *d.normal(2, 1, 1, capacity, 16),
        ]
        inputs += [np.int32([total - 1]), np.int32(total), *d.normal(2, 20, 8), None]
        inputs.append(d.maybe(d.normal(1, 2, count, total)))
        attributes = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "sliding_window_cache": 1}
        attributes["local_window_size"] = window
        got, want = both(microsoft("GroupQueryAttention", inputs, attributes, 3))
        resident = total
        while resident > capacity:
            resident -= capacity - window + 1
        assert_close(got["y0"], want["y0"])
        for cache in ("y1", "y2"):
            assert_close(got[cache][:, :, :resident], want[cache][:, :, :resident])


@pytest.mark.parametrize("family", ["group_query_attention", "multi_head_attention", "fused_norm"])
def test_half_precision(family):
    def as_type(case, *dtypes):
        for dtype in dtypes:
            case.inputs = [
                x.astype(dtype)
                if x is not None and x.dtype.kind == "f" and i not in (12, 13)
                else x
                for i, x in enumerate(case.inputs)
            ]
        return run(*case.model(Dice(0)))["y0"]

    for seed in range(10):
        case = GENERATORS[family](Dice(seed))
        if "k_quant_type" not in case.attributes:
            got, want = as_type(case, np.float16), as_type(case, np.float32)
            assert_close(got, want.astype(np.float16), 1e-2, 1e-2)


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("group", [1, 8])
@pytest.mark.parametrize("domain", ["", "com.microsoft"])
def test_a_bias_at_the_limits_of_int32_does_not_wrap(domain, group, optimize):
    x = np.full((1, 8, 3, 3), 255, np.uint8)
    signs = np.int8([1, -1] * 4)
    constants = {"xs": np.float32(1), "xz": np.uint8(0)}
    constants["w"] = np.broadcast_to(127 * signs.reshape(8, 1, 1, 1), (8, 8 // group, 3, 3))
    constants |= {
        "ws": np.float32(1),
        "wz": np.int8(0),
        "ys": np.float32(2**25),
        "yz": np.uint8(128),
    }
    constants["bias"] = np.int32(2**31 - 1) * signs
    model = one_node("QLinearConv", {"x": x}, constants, domain=domain, group=group)
    assert run(model, {"x": x}, optimize=optimize)["y"].ravel().tolist() == [192, 64] * 4


def test_the_bias_of_a_quantized_product_does_not_wrap():
    one, ones = np.float32(1), np.full((2, 2), 100, np.uint8)
    inputs = [ones, one, np.uint8(0), ones, one, np.uint8(0), np.int32([2**31 - 1])]
    got = run(*microsoft("QGemm", inputs).model(Dice(0)))["y0"]
    assert_close(got, np.full((2, 2), 2**31 + 20000, np.float32))


HEADS = {"num_heads": 1}
PACKED = [randn(1, 2, 4), randn(4, 12), randn(12)]
BITS = [randn(1, 16), np.zeros((1, 1, 8), np.uint8), randn(1, 1)]
SIZES = {"K": 16, "N": 1, "block_size": 16}
COUNT = np.int32([0])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Gelu", [randn(2)], {"later": 1}, "does not handle its attribute 'later'"),
        ("Attention", PACKED, HEADS | {"do_rotary": 1}, "do_rotary is 1, but tenon handles only 0"),
        ("Attention", PACKED, HEADS | {"unidirectional": 2}, "is 2, but tenon handles only 0, 1"),
        ("Attention", [*PACKED, *[None] * 3, COUNT], HEADS, "its input 'past_sequence_length'"),
        ("MultiHeadAttention", [*PACKED[:1] * 3, *[None] * 6, COUNT], HEADS, "'cache_indirection'"),
        ("MatMulNBits", BITS, SIZES | {"weight_prepacked": 1}, "weight_prepacked is 1"),
        ("FusedGemm", [randn(2, 2)] * 2, {"activation": "Mish"}, "activation is 'Mish'"),
    ],
)
def test_what_is_not_handled_is_refused_by_name(op, inputs, attributes, message, tmp_path):
    model, _ = microsoft(op, inputs, attributes).model(Dice(0))
    path = save(model, tmp_path / "model.onnx")
    assert message in command("run", path, ok=1).stderr
    assert message in " ".join(command("check", path, ok=1).stdout.split())


def test_an_activation_needs_its_numbers():
    case = microsoft("FusedGemm", [randn(2, 2)] * 2, {"activation": "LeakyRelu"})
    with pytest.raises(tenon.InvalidModelError, match="activation_alpha"):
        run(*case.model(Dice(0)))


def small_network():
    nodes = [
        node("Conv", "x w", "conv", pads=[1] * 4),
        node("MaxPool", "conv", "most", kernel_shape=[2, 2]),
        node("Sigmoid", "most", "gate"),
        node("Mul", "gate most", "gated"),
        node("AveragePool", "gated", "mean", kernel_shape=[2, 2]),
        node("Concat", "mean mean", "both", axis=1),
        node("GlobalAveragePool", "both", "pooled"),
        node("Flatten", "pooled", "flat"),
        node("Gemm", "flat dense bias", "y"),
    ]
    weights = {"w": randn(4, 3, 3, 3), "dense": randn(8, 5), "bias": randn(5)}
    feeds = {"x": randn(1, 3, 6, 6)}
    return make_model(nodes, feeds, ["y"], weights), feeds


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
def test_what_onnx_runtime_quantizes_and_then_optimizes(form, tmp_path):
    model, feeds = small_network()
    samples = iter([feeds])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    source, codes = save(model, tmp_path / "float.onnx"), quantization.QuantType.QUInt8
    path = tmp_path / "bytes.onnx"
    quantization.quantize_static(
        source, path, Reader(), form, activation_type=codes, weight_type=codes
    )
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    (want,) = ort.InferenceSession(path, options).run(None, feeds)
    optimized = onnx.load(options.optimized_model_filepath)
    assert "NhwcMaxPool" in {each.op_type for each in optimized.graph.node}
    assert_close(run(optimized, feeds)["y"], want)
