"""all-MiniLM-L6-v2 in each form that it is published in, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import float16, optimizer
from pretrained import MINILM, derived, download, minilm_inputs

from support import assert_close, operators, run_ort, run_tenon, tenon, value_info

BATCHES = [
    ["Hello."],
    ["A cat sleeps on the warm windowsill.", "The kitten naps in the sun.", "Rates rose."],
    ["A tenon is the tongue that a joiner cuts to fit a mortise, so that two beams lock. " * 6],
]


def original():
    return download(MINILM, "onnx/model.onnx")


def half_precision():
    """The published file, or the same conversion where a mirror of the hub lacks it."""

    def convert(path):
        onnx.save(float16.convert_float_to_float16(onnx.load(original()), keep_io_types=True), path)

    try:
        return download(MINILM, "onnx/model_fp16.onnx")
    except (EntryNotFoundError, HfHubHTTPError):
        return derived("minilm_fp16", convert)


def fused():
    def fuse(path):
        model = optimizer.optimize_model(str(original()), "bert", 12, 384, opt_level=0)
        model.save_model_to_file(str(path))

    return derived("minilm_fused", fuse)


def fused_and_quantized():
    def quantize(path):
        # With weights of 7 bits, no sum in ONNX Runtime's x86 kernels saturates.
        options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantize_dynamic(fused(), path, reduce_range=True, extra_options=options)

    return derived("minilm_fused_int8", quantize)


def results(model, tmp_path):
    """tenon's and ONNX Runtime's hidden states for each batch, all from one package."""
    package = tmp_path / "minilm.tenon"
    tenon("package", model, "-o", package)
    for batch in BATCHES:
        feeds = minilm_inputs(*batch)
        yield (
            each["last_hidden_state"] for each in (run_tenon(package, feeds), run_ort(model, feeds))
        )


def test_one_package_gives_the_embeddings_at_three_lengths(tmp_path):
    for got, want in results(original(), tmp_path):
        assert_close(got, want, atol=1e-4)


def test_the_form_with_onnx_runtimes_fused_operators(tmp_path):
    assert {"Attention", "SkipLayerNormalization", "BiasGelu"} <= set(operators(fused()))
    for got, want in results(fused(), tmp_path):
        assert_close(got, want, atol=1e-4)


def test_the_half_precision_form(tmp_path):
    for got, want in results(half_precision(), tmp_path):
        assert_close(got, want, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("op", ["MatMulNBits", "MatMulBnb4"])
def test_a_form_with_four_bit_weights(op, tmp_path):
    def quantize(path):
        model = onnx.load(original())
        if op == "MatMulNBits":
            quantizer = MatMulNBitsQuantizer(model, block_size=32)
        else:
            quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
        quantizer.process()
        onnx.save(quantizer.model.model, path)

    model = derived(f"minilm_{op}", quantize)
    assert op in operators(model)
    for got, want in results(model, tmp_path):
        assert_close(got, want, atol=1e-4)
    assert (tmp_path / "minilm.tenon").stat().st_size < 1.05 * model.stat().st_size


def published_quantized():
    return download(MINILM, "onnx/model_quantized.onnx")


def distance(a, b):
    return np.linalg.norm(a - b) / np.linalg.norm(b)


@pytest.mark.parametrize("form", [published_quantized, fused_and_quantized])
def test_a_quantized_form_is_nearer_to_onnx_runtime_than_to_the_original(form, tmp_path):
    """A last bit can move an activation by a whole level, and later layers spread that."""
    for batch, (got, want) in zip(BATCHES, results(form(), tmp_path), strict=True):
        exact = run_ort(original(), minilm_inputs(*batch))["last_hidden_state"]
        assert distance(got, want) < distance(want, exact)


@pytest.mark.parametrize("form", [published_quantized, fused_and_quantized])
def test_a_quantized_form_matches_closely_when_both_round_the_same_activations(form):
    model, feeds = onnx.load(form()), minilm_inputs(*BATCHES[1])
    quantizers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    assert len(quantizers) >= 24
    model.graph.output.extend(value_info(node.input[0], ("float32", None)) for node in quantizers)
    want = run_ort(model, feeds)

    for node in quantizers:
        activation, node.input[0] = want[node.input[0]], f"given {node.input[0]}"
        feeds[node.input[0]] = activation
        model.graph.input.append(value_info(node.input[0], activation))
    assert_close(run_tenon(model, feeds), want, atol=1e-4)
