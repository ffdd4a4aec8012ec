"""The operators of ai.onnx.ml, and those that scikit-learn adds, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tenon as library
from support import assert_close, make_model, node, operators, randn, run_ort, save, tenon
from target_support import convert

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
WORDS = np.array([["b", "", "é"], ["zz", "a", "b"]], object)


def model_of(op, feeds, outputs="y", version=3, domain="ai.onnx.ml", types=None, **attributes):
    only = node(op, list(feeds), outputs, domain=domain, **attributes)
    domains = {domain: version if domain == "ai.onnx.ml" else 1}
    return make_model([only], feeds | (types or {}), outputs.split(), domains=domains)


def check(op, feeds, *arguments, **attributes):
    """From the source, from a package and from a converted file."""
    model = model_of(op, feeds, *arguments, **attributes)
    want = run_ort(model, feeds)
    for source in (model, library.convert(model)):
        got = library.InferenceSession(source, threads=2).run(None, feeds)
        assert_close(dict(zip(want, got, strict=True)), want)
    return model


def numbers(*shape, seed=0):
    return randn(*shape, seed=seed).ravel().tolist()


def forest(kind, targets, seed, trees=11, lowest=-1.0):
    """Whole thresholds, so that inputs meet them exactly."""
    random, nodes, votes = np.random.default_rng(seed), [], []

    def grow(tree, first, depth):
        own = len(nodes)
        nodes.append((tree, own - first, "LEAF", 0, 0.0, 0, 0, 0))
        if depth == 0 or (own > first and random.random() < 0.2):
            votes.extend((tree, own - first, k, random.uniform(lowest, 1) / trees) for k in targets)
        else:
            test = (random.choice(MODES), random.integers(5), float(random.integers(-2, 3)))
            children = [grow(tree, first, depth - 1) for _ in range(2)]
            nodes[own] = (tree, own - first, *test, *children, random.integers(2))
        return own - first

    for tree in range(trees):
        grow(tree, len(nodes), random.integers(1, 6))
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    names = [f"nodes_{x}" for x in [*names.split(), "missing_value_tracks_true"]]
    names += [f"{kind}_{x}" for x in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return {name: np.array(x).tolist() for name, x in zip(names, columns, strict=True)}


def rows(count, dtype=np.float32):
    x = np.round(randn(count, 5) * 2)
    if np.dtype(dtype).kind == "f":
        x[::3, 1], x[1::4, 2], x[2::5, 0] = np.nan, np.inf, -np.inf
    return {"x": x.astype(dtype)}


@pytest.mark.parametrize("count", [1, 45])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 3])
def test_tree_regressor(targets, aggregate, count):
    settings = {"n_targets": targets, "aggregate_function": aggregate}
    trees = forest("target", range(targets), count) | {"base_values": numbers(targets)}
    check("TreeEnsembleRegressor", rows(count), **settings, **trees)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier(transform, dtype):
    settings = {"classlabels_strings": list("abc"), "post_transform": transform}
    check(
        "TreeEnsembleClassifier",
        rows(20, dtype),
        "y z",
        **settings,
        **forest("class", [0, 1, 2], 1),
    )


@pytest.mark.parametrize(
    ("lowest", "settings"),
    [(0, {}), (-1, {}), (-1, {"post_transform": "LOGISTIC", "base_values": [0.1]})],
)
def test_two_classes_from_one_score(lowest, settings):
    trees = forest("class", [0], 2, lowest=lowest)
    check("TreeEnsembleClassifier", rows(30), "y z", classlabels_int64s=[4, 9], **settings, **trees)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_falsenodeids", 999, "not there"),
        ("nodes_featureids", -1, "out of range"),
        ("nodes_featureids", 7, "trees read 8"),
        ("target_ids", 5, "target 5"),
        ("target_nodeids", 999, "no node"),
    ],
)
def test_a_broken_tree_is_refused(name, value, cause, tmp_path):
    trees = forest("target", [0], 3)
    trees[name][0] = value
    model = model_of("TreeEnsembleRegressor", rows(2), n_targets=1, **trees)
    assert cause in tenon("run", save(model, tmp_path / "m.onnx"), ok=2).stderr


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("scores", "classes"), [(3, 3), (2, 2)])
def test_linear_classifier(scores, classes, transform):
    weights = {"coefficients": numbers(scores, 5), "intercepts": numbers(scores)}
    settings = {"classlabels_ints": list(range(7, 7 + classes)), "post_transform": transform}
    check("LinearClassifier", {"x": randn(9, 5)}, "y z", **weights, **settings)


def test_probit():
    weights = {"coefficients": [0.05, -0.05], "intercepts": [0.3, 0.6], "targets": 2}
    check("LinearRegressor", {"x": randn(9, 1)}, post_transform="PROBIT", **weights)


def test_linear_models_fit_a_target(tmp_path):
    nodes = [
        node("Scaler", "x", "t", domain="ai.onnx.ml", offset=numbers(5), scale=[2.0] * 5),
        node("LinearRegressor", "t", "y", domain="ai.onnx.ml", coefficients=numbers(5)),
    ]
    model = make_model(nodes, {"x": randn(2, 5)}, {"y": randn(2, 1)}, domains={"ai.onnx.ml": 1})
    assert operators(convert(model, tmp_path, "--target", "coelanox"))[-1] == "Gemm"


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("has_probabilities", [False, True])
@pytest.mark.parametrize("sizes", [[2, 3], [2, 1, 3, 2]])
def test_svm_classifier(sizes, has_probabilities, kernel):
    pairs = len(sizes) * (len(sizes) - 1) // 2
    settings = {
        "classlabels_ints": list(range(3, 3 + len(sizes))),
        "coefficients": numbers(len(sizes) - 1, sum(sizes)),
        "kernel_params": [0.2, 0.5, 3.0],
        "kernel_type": kernel,
        "rho": numbers(pairs),
        "support_vectors": numbers(sum(sizes), 5),
        "vectors_per_class": sizes,
    }
    if has_probabilities:
        settings |= {"prob_a": numbers(pairs, seed=1), "prob_b": numbers(pairs, seed=2)}
    check("SVMClassifier", {"x": randn(40, 5)}, "y z", **settings)


@pytest.mark.parametrize("one_class", [0, 1])
@pytest.mark.parametrize("supports", [0, 5])
def test_svm_regressor(supports, one_class):
    settings = {"coefficients": numbers(5), "rho": [0.1], "kernel_params": [0.2, 0.0, 1.0]}
    if supports:
        settings |= {"support_vectors": numbers(5, 5), "kernel_type": "RBF"}
    check("SVMRegressor", {"x": randn(7, 5)}, n_supports=supports, one_class=one_class, **settings)


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


SOME_ZERO = np.float32([[0, 0, 0], [1, -3, 2]])
WITH_NAN = np.float32([[np.nan, -0.0, 2], [1, np.nan, 0]])
CASES = [
    *(("Normalizer", [SOME_ZERO], {"norm": norm}) for norm in ("MAX", "L1", "L2")),
    ("Scaler", [np.int32([[1, 2, 3]])], {"offset": numbers(3), "scale": numbers(3, seed=1)}),
    ("Binarizer", [randn(3, 4)], {"threshold": 0.3}),
    ("Imputer", [WITH_NAN], {"imputed_value_floats": numbers(3), "replaced_value_float": np.nan}),
    ("Imputer", [np.int64([[1, 2]])], {"imputed_value_int64s": [9], "replaced_value_int64": 2}),
    ("ArrayFeatureExtractor", [WORDS, np.int64([[2], [0]])], {}),
    ("ArrayFeatureExtractor", [randn(4), np.int64([3, 3, 1])], {}),
    ("FeatureVectorizer", [randn(2, 3), randn(2, 1), randn(2, 2)], {"inputdimensions": [2, 3, 2]}),
    ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "b", "é"]}),
    ("OneHotEncoder", [np.float32([1, 4, 2.5])], {"cats_int64s": [2, 1]}),
    ("CategoryMapper", [WORDS], {"cats_strings": ["a", "b"], "cats_int64s": [5, 6]}),
    ("CategoryMapper", [np.int64([6, 1])], {"cats_strings": ["a", "b"], "cats_int64s": [5, 6]}),
    ("LabelEncoder", [WORDS], {"classes_strings": ["a", "b"], "version": 1}),
    ("LabelEncoder", [np.int64([1, -1, 2])], {"classes_strings": ["a", "b"], "version": 1}),
    (
        "LabelEncoder",
        [WITH_NAN],
        {"keys_floats": [np.nan, 0], "values_strings": ["n", "z"], "version": 4},
    ),
    (
        "LabelEncoder",
        [WORDS],
        {
            "keys_strings": ["", "b"],
            "values_tensor": tensor([3, 4], np.float64),
            "default_tensor": tensor([7], np.float64),
            "version": 4,
        },
    ),
    *(
        ("Tokenizer", [np.array(["an, old  dög", "", "x;y, z"], object)], common | settings)
        for common in [{"domain": "com.microsoft", "pad_value": "#", "mincharnum": 1, "mark": 0}]
        for settings in [
            {"tokenexp": "[a-z]+|,"},
            {"tokenexp": "[^ ]+", "mincharnum": 3, "mark": 1},
            {"tokenexp": "[^ ]+", "mincharnum": 2},
            {"separators": [" ", "[,;]"], "mark": 1},
            {"separators": [""]},
            {"tokenexp": "q"},
            {"tokenexp": "q", "mark": 1},
        ]
    ),
    ("MurmurHash3", [WORDS + "tail!"], {"domain": "com.microsoft", "seed": 5, "positive": 0}),
    ("MurmurHash3", [np.int32([0, -7])], {"domain": "com.microsoft"}),
    ("CDist", [randn(3, 4), randn(5, 4)], {"domain": "com.microsoft", "metric": "euclidean"}),
    ("ExpandDims", [randn(3, 4), np.array(-1, np.int32)], {"domain": "com.microsoft"}),
    ("Trilu", [randn(3, 4), np.array(1)], {"domain": "com.microsoft", "upper": 0}),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_operator(op, inputs, attributes):
    check(op, {f"x{i}": x for i, x in enumerate(inputs)}, **attributes)


def map_of(key, value):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, None))


def test_maps_go_in_and_come_out_of_every_form(tmp_path):
    nodes = [
        node("DictVectorizer", "x", "t", domain="ai.onnx.ml", string_vocabulary=["b", "a", "c"]),
        node("ZipMap", "t", "zipped", domain="ai.onnx.ml", classlabels_int64s=[7, 8, 9]),
        node("Identity", "zipped", "y"),
    ]
    text, whole, single = onnx.TensorProto.STRING, onnx.TensorProto.INT64, onnx.TensorProto.FLOAT
    maps = helper.make_sequence_type_proto(map_of(whole, single))
    model = make_model(nodes, {"x": map_of(text, single)}, {"y": maps}, domains={"ai.onnx.ml": 1})
    library.package(model, tmp_path / "m.tenon")
    converted = library.convert(model)
    onnx.checker.check_model(onnx.load_from_string(converted), full_check=True)
    for source in (model, converted, tmp_path / "m.tenon"):
        session = library.InferenceSession(source)
        assert session.get_inputs()[0].type == "map(string,tensor(float))"
        assert session.get_outputs()[0].type == "seq(map(int64,tensor(float)))"
        assert session.run(None, {"x": {"a": 1.5, "q": 2}}) == [[{7: 0, 8: 1.5, 9: 0}]]
        assert session.run(None, {"x": {}}) == [[{7: 0, 8: 0, 9: 0}]]


@pytest.mark.parametrize(
    ("settings", "want"),
    [
        ({}, [[1.5, 3.25]]),
        ({"cast_to": "TO_INT64", "map_form": "SPARSE", "max_map": 4}, [[1, 0, 3, 0]]),
        ({"cast_to": "TO_STRING"}, [["1.500000", "3.250000"]]),
    ],
)
def test_cast_map(settings, want):
    kind = map_of(onnx.TensorProto.INT64, onnx.TensorProto.FLOAT)
    session = library.InferenceSession(model_of("CastMap", {"x": kind}, **settings))
    assert session.run(None, {"x": {2: 3.25, 0: 1.5}})[0].tolist() == want
