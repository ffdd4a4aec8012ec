"""No attribute, optional input or optional output of an operator passes unread.

They are taken from the schemas of onnx and ONNX Runtime. So whatever a new version adds fails here,
until changing it in some node changes the result or is refused, or it is listed below.
"""

import functools
from collections import defaultdict

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, defs, helper
from onnx.numpy_helper import from_array, to_array
from onnxruntime.capi._pybind_state import get_all_operator_schema
from test_ml import CASES as ML_CASES
from test_ml import model_of

import microsoft_cases
import tenon
from network_cases import GENERATORS, Dice
from node_tests import node_tests
from rule_cases import table_entries
from support import make_graph, make_model, node, randn

MICROSOFT, ML = "com.microsoft", "ai.onnx.ml"
VECTOR = helper.make_tensor_type_proto(TensorProto.FLOAT, [2])

NO_EFFECT = {
    # They say how to compute, and tenon is at least as exact.
    "LinearAttention.chunk_size",
    "Range.stash_type",
    "TopK.sorted",
    "SequenceEmpty.dtype",  # only types what is inserted later
    # No kernel of ONNX Runtime's for the CPU lets these change a result.
    "com.microsoft:EmbedLayerNormalization.mask_index_type",
    "com.microsoft:MatMulBnb4.training_mode",
    "com.microsoft:RotaryEmbedding.is_packed_batching",
    "com.microsoft:RotaryEmbedding.scale",
    "com.microsoft:QLinearSoftmax.x_zero_point",
    "com.microsoft:Attention.rotary_embedding_dim",  # do_rotary is refused
}
# test_microsoft_operators.py tries these.
REFUSED = {
    "com.microsoft:Attention.past_sequence_length",
    "com.microsoft:MultiHeadAttention.cache_indirection",
}


def written(op, inputs, opset=25, **attributes):
    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    declared = {
        name: helper.make_sequence_type_proto(VECTOR) if isinstance(x, list) else x
        for name, x in feeds.items()
    }
    only = node(op, list(feeds), "y", **attributes)
    return make_model([only], declared, ["y"], opset=opset), feeds


def written_samples():
    """For what neither ONNX's node tests nor the random nodes show."""
    x, items, words = randn(2, 3), [randn(2), randn(2, seed=1)], np.array(["I", "b"], object)
    normal, uniform = {"mean": 1.0, "scale": 2.0}, {"low": 1.0, "high": 2.0}
    to_powers = {"round_mode": "down"}
    scanned = make_graph([node("Neg", "a", "b")], {"a": randn(2)}, {"b": randn(2)})
    scan = {
        f"{side}_{kind}": [0] for side in ("input", "output") for kind in ("axes", "directions")
    }
    counting = {"a": ("int64", []), "go": ("bool", [])}
    body = make_graph(
        [node("Identity", "go", "on"), node("Neg", "a", "b")],
        counting,
        {"on": ("bool", []), "b": ("int64", [])},
    )
    grams = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "mode": "TFIDF"}
    grams |= {"ngram_counts": [0], "ngram_indexes": [0], "pool_strings": ["b"], "weights": [2.0]}
    sparse = helper.make_sparse_tensor(from_array(randn(1)), from_array(np.array([1])), [2])
    constants = {"floats": [1.0], "ints": [1], "string": "a", "strings": ["a"]}
    return [
        written("Cast", [abs(x)], to=TensorProto.FLOAT8E8M0, **to_powers),
        written("CastLike", [abs(x), np.ones(1, ml_dtypes.float8_e8m0fnu)], **to_powers),
        written("ConcatFromSequence", [items], axis=0),
        *(written("Constant", [], **{f"value_{kind}": v}) for kind, v in constants.items()),
        written("Constant", [], sparse_value=sparse),
        written("Loop", [np.array(2), np.array(False)], body=body),
        written("LpPool", [randn(1, 1, 3)], kernel_shape=[2], strides=[2]),
        written("MaxUnpool", [randn(1, 1, 2), np.array([[[0, 1]]])], kernel_shape=[2], pads=[0, 1]),
        written("Multinomial", [x], sample_size=20, dtype=TensorProto.INT64),
        written("Optional", [x]),
        written("Optional", [], type=VECTOR),
        written(
            "QuantizeLinear", [np.float32([2.5001]), np.float32(1)], precision=TensorProto.FLOAT16
        ),
        written(
            "RNN",
            [randn(1, 1, 1)] * 3,
            hidden_size=1,
            activations=["Affine"],
            activation_alpha=[2.0],
            activation_beta=[2.0],
        ),
        written(
            "RNN", [randn(2, 1, 1), *randn(2, 1, 1, 1), randn(1, 2), np.int32([1])], hidden_size=1
        ),
        written("RandomNormal", [], shape=[2], dtype=TensorProto.DOUBLE, **normal),
        written("RandomNormalLike", [x], dtype=TensorProto.DOUBLE, **normal),
        written("RandomUniform", [], shape=[2], dtype=TensorProto.DOUBLE, **uniform),
        written("RandomUniformLike", [x], dtype=TensorProto.DOUBLE, **uniform),
        written(
            "Scan",
            [randn(2, 2)],
            body=scanned,
            num_scan_inputs=1,
            **{f"scan_{k}": v for k, v in scan.items()},
        ),
        written("SequenceErase", [items, np.array(0)]),
        written("StringNormalizer", [words], case_change_action="LOWER", locale="en_US"),
        written("TfIdfVectorizer", [words], **grams),
    ]


def schemas():
    known = {(domain, name) for domain, name, *_ in table_entries()}
    # test_ml.py holds the features of ai.onnx.ml against ONNX Runtime.
    standard = [
        each for each in defs.get_all_schemas() if not each.deprecated and each.domain != ML
    ]
    contributed = [each for each in get_all_operator_schema() if each.domain == MICROSOFT]
    return [each for each in standard + contributed if (each.domain, each.name) in known]


def node_test_sample(case):
    names = (each.name for each in case.model.graph.input)
    return case.model, dict(zip(names, case.data_sets[0][0], strict=False))


@functools.cache
def sample_makers():
    """For each operator, functions that give a model of one node and its feeds."""
    found = defaultdict(list)
    for case in node_tests():
        first, *others = case.model.graph.node
        if not others:
            found[first.domain, first.op_type].append(functools.partial(node_test_sample, case))
    for sample in written_samples():
        found["", sample[0].graph.node[0].op_type].append(lambda sample=sample: sample)
    for op, inputs, attributes in ML_CASES:
        if attributes.get("domain") == MICROSOFT:
            feeds = {f"x{i}": x for i, x in enumerate(inputs)}
            sample = model_of(op, feeds, **attributes), feeds
            found[MICROSOFT, op].append(lambda sample=sample: sample)
    others = microsoft_cases.normalized_heads, microsoft_cases.padded_chunks
    for make in (*GENERATORS.values(), *others):
        for seed in range(60 if make.__module__ == microsoft_cases.__name__ else 20):
            dice = Dice(seed)
            case = make(dice)
            found[case.domain, case.op].append(functools.partial(case.model, dice))
    return found


def result(model, feeds):
    """What the outputs hold, or None for a refusal."""
    arrays = {
        name: to_array(x) if isinstance(x, onnx.TensorProto) else x for name, x in feeds.items()
    }
    try:
        outputs = tenon.InferenceSession(model.SerializeToString(), threads=1).run(None, arrays)
    except tenon.TenonError:
        return None
    return repr([(x.dtype, x.tolist()) if isinstance(x, np.ndarray) else x for x in outputs])


def edited(model, edit):
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    edit(copy.graph.node[0])
    return copy


def with_attribute(model, name, value):
    """A value of None removes it."""

    def edit(only):
        kept = [each for each in only.attribute if each.name != name]
        only.ClearField("attribute")
        only.attribute.extend(
            kept if value is None else [*kept, helper.make_attribute(name, value)]
        )

    return edited(model, edit)


def value_of(model, name):
    given = (each for each in model.graph.node[0].attribute if each.name == name)
    return next(map(helper.get_attribute_value, given), None)


def other_values(spec, value):
    """Flags stay 0 or 1, and choices valid: any other is refused whether it is read or not."""
    if value is not None and not spec.required:
        yield None
    if spec.type.name == "INT":
        yield from {0, 1} - {value} if value in (None, 0, 1) else [value - 1]
    elif spec.type.name == "FLOAT":
        yield 0.5 * (value or 0) + 0.375
    elif spec.type.name in ("INTS", "FLOATS") and value:
        yield [each + 1 for each in value]
    elif value in (b"LEFT", b"RIGHT", b"en_US"):
        yield {b"LEFT": "RIGHT", b"RIGHT": "LEFT", b"en_US": "tr_TR"}[value]
    elif spec.required:
        others = {"equation": ["i->"], "format": ["other"], "mode": ["TF", "IDF"], "pad_value": "_"}
        yield from others.get(spec.name, [])


def variants(schema, name, model):
    only = model.graph.node[0]
    if name in schema.attributes:
        for value in other_values(schema.attributes[name], value_of(model, name)):
            yield with_attribute(model, name, value)
        return
    index = [each.name for each in schema.inputs].index(name)
    if index < len(only.input) and only.input[index]:
        yield edited(model, lambda copy: copy.input.__setitem__(index, ""))


def runnable_samples(schema):
    for make in sample_makers()[schema.domain, schema.name]:
        model, feeds = make()
        if "seed" in schema.attributes and value_of(model, "seed") is None:
            seed = 1 if schema.attributes["seed"].type.name == "INT" else 1.0
            model = with_attribute(model, "seed", seed)
        if (outputs := result(model, feeds)) is not None:
            yield model, feeds, outputs


def optional(formals):
    return {each.name for each in formals if each.option.name == "Optional"}


def unread_features(schema):
    subgraphs = {name for name, spec in schema.attributes.items() if spec.type.name == "GRAPH"}
    unread, unmade = (
        {*schema.attributes} - subgraphs | optional(schema.inputs),
        optional(schema.outputs),
    )
    for model, feeds, outputs in runnable_samples(schema) if unread or unmade else []:
        given = zip(schema.outputs, model.graph.node[0].output, strict=False)
        unmade -= {formal.name for formal, name in given if name}
        unread = {
            name
            for name in unread
            if all(result(other, feeds) == outputs for other in variants(schema, name, model))
        }
        if not unread and not unmade:
            break
    return unread | unmade


def test_every_feature_changes_a_result_or_is_refused():
    unread = {
        f"{schema.domain}:{schema.name}.{name}".lstrip(":")
        for schema in schemas()
        for name in unread_features(schema)
    }
    assert sorted(unread ^ (NO_EFFECT | REFUSED)) == []


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("ReduceSum", {"keepdims": 2}, "keepdims is 2, but must be one of 0, 1"),
        ("SpaceToDepth", {"blocksize": 1, "mode": "dcr"}, "'dcr', but must be one of DCR, CRD"),
    ],
)
def test_a_value_that_onnx_does_not_define_is_refused(op, attributes, message):
    model, _ = written(op, [randn(1, 1, 2, 2)], defs.onnx_opset_version(), **attributes)
    with pytest.raises(tenon.InvalidModelError, match=message):
        tenon.InferenceSession(model.SerializeToString())
