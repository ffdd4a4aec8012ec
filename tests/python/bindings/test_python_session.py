"""tenon.InferenceSession and tenon.backend, beside ONNX Runtime."""

import multiprocessing
import pickle
import shutil
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper

import tenon
from support import DIGITS, assert_close, endless_loop, make_model, node, one_node, randn, run_ort

MODEL = DIGITS / "model.onnx"
IMAGES = np.load(DIGITS / "held_out.npz")["image"]


def classify(session, images=IMAGES[:5]):
    return session.run(None, {"image": images})[0]


def test_a_program_for_onnx_runtime_needs_only_another_import():
    model = onnx.load(MODEL)
    helper.set_model_props(model, {"names": "digits"})
    model.domain, model.model_version, model.graph.doc_string = "example", 7, "Reads digits."

    def program(runtime):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 2
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.enable_mem_pattern = False
        options.add_free_dimension_override_by_name("batch", 9)
        options.add_free_dimension_override_by_name("of_another_model", 3)
        session = runtime.InferenceSession(
            model.SerializeToString(),
            sess_options=options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["NchwcTransformer"],
        )
        session.set_providers(["CPUExecutionProvider"])
        session.disable_fallback()
        ports = [(x.name, x.type, x.shape) for x in session.get_inputs() + session.get_outputs()]
        meta = session.get_modelmeta()
        facts = ports, meta.custom_metadata_map, meta.producer_name, session.get_providers()
        facts += meta.domain, meta.version, meta.graph_description, session.get_provider_options()
        return facts, session.run([ports[1][0]], {ports[0][0]: IMAGES[:9]})[0]

    (our_facts, ours), (their_facts, theirs) = program(tenon), program(ort)
    assert our_facts == their_facts
    assert_close(ours, theirs)


def test_outputs_are_chosen_by_name_and_outlive_the_run():
    nodes = [node("Neg", "x", "a"), node("Abs", "x", "b")]
    session = tenon.InferenceSession(make_model(nodes, {"x": ("float32", ["n"])}, ["a", "b"]))
    b, a = session.run(["b", "a"], {"x": randn(3)})
    session.run([], {"x": randn(3, seed=1)})
    del session
    assert_close(a, -randn(3), 0, 0)
    assert_close(b, abs(randn(3)), 0, 0)


@pytest.mark.parametrize("shift", range(4))  # only aligned weights would be read from the file
def test_saving_over_an_onnx_file_leaves_its_session_unchanged(tmp_path, shift):
    path, table, feed = tmp_path / "model.onnx", randn(5000, 4), {"i": np.array([4999])}

    def save(weights):
        model = make_model([node("Gather", "w i", "y")], feed, ["y"], {"w": weights})
        model.producer_name = "p" * shift
        onnx.save(model, path)

    save(table)
    session = tenon.InferenceSession(path)
    save(-table)
    assert_close(session.run(None, feed)[0], table[-1:], 0, 0)


def test_awkward_arrays():
    session = tenon.InferenceSession(one_node("Neg", {"x": ("float32", [None, None])}))
    x = randn(4, 6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(4, 6)
    for given in (x.T, x[::-1, ::2], x.astype(">f4"), unaligned, x[:0], x.tolist()):
        assert_close(session.run(None, {"x": given})[0], -np.asarray(given, np.float32), 0, 0)


def test_inputs_are_not_copied():
    session = tenon.InferenceSession(one_node("ReduceSum", {"x": ("float32", ["n"])}))
    x = np.ones(1 << 20, np.float32)
    tracemalloc.start()
    (total,) = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == x.size
    assert peak < x.nbytes / 10


@pytest.mark.parametrize(
    "x",
    [
        np.array(3, np.int64),
        np.array([["", "größe\0!"]], object),
        np.array([1.5, -3], ml_dtypes.bfloat16),
        np.array([-8, 7, -1], ml_dtypes.int4),
        np.array([0.5, 448], ml_dtypes.float8_e4m3fn),
    ],
)
def test_types(x):
    session = tenon.InferenceSession(one_node("Identity", {"x": x}, opset=21))
    assert_close(session.run(None, {"x": x})[0], x, 0, 0)


def test_sequences_and_optionals():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    inputs = {
        "items": helper.make_sequence_type_proto(tensor),
        "maybe": helper.make_optional_type_proto(tensor),
    }
    nodes = [node("SequenceErase", "items", "rest"), node("OptionalHasElement", "maybe", "has")]
    session = tenon.InferenceSession(make_model(nodes, inputs, ["rest", "has"], opset=18))
    assert [x.type for x in session.get_inputs()] == [
        "seq(tensor(float))",
        "optional(tensor(float))",
    ]
    (first,), has = session.run(None, {"items": [randn(2), randn(3)]})
    assert_close(first, randn(2), 0, 0)
    assert not has
    assert session.run(["has"], {"items": [randn(2)], "maybe": randn(1)}) == [True]


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {}, r"also needs \['image'\]; it expects image: tensor\(float\)"),
        (None, {"image": IMAGES, "mask": IMAGES}, r"no input \['mask'\]"),
        (None, {"image": IMAGES.astype(np.float64)}, "float64, but must be float32"),
        (None, {"image": IMAGES[0]}, "image"),
        (["logits"], {"image": IMAGES}, "no output 'logits'"),
    ],
)
def test_mistakes_leave_the_session_usable(names, feed, message):
    session = tenon.InferenceSession(MODEL)
    with pytest.raises(ValueError, match=message):
        session.run(names, feed)
    assert classify(session).shape == (5, 10)


def test_threads_share_a_session():
    session = tenon.InferenceSession(MODEL, threads=1)
    batches = np.array_split(IMAGES, 40)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda batch: classify(session, batch), batches))
    assert_close(np.concatenate(results), run_ort(MODEL, {"image": IMAGES})["probabilities"])


def test_another_thread_runs_meanwhile_and_can_cancel():
    session, options = tenon.InferenceSession(endless_loop(), timeout=30), tenon.RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(tenon.CancelledError):
        session.run(None, {"x": randn(1)}, options)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_session_survives_fork():
    session = tenon.InferenceSession(MODEL, threads=2)
    want = classify(session, IMAGES)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(classify(session, IMAGES)), daemon=True)
    child.start()
    assert_close(results.get(timeout=60), want, 0, 0)
    child.join()
    assert child.exitcode == 0
    assert_close(classify(session, IMAGES), want, 0, 0)


def test_a_pickle_keeps_the_options_and_needs_no_file(tmp_path):
    session = tenon.InferenceSession(shutil.copy(MODEL, tmp_path), dim={"batch": 5})
    (tmp_path / MODEL.name).unlink()
    copy = pickle.loads(pickle.dumps(session))
    assert copy.get_inputs()[0].shape == [5, 1, 8, 8]
    assert_close(classify(copy), classify(session), 0, 0)


def test_a_pickle_finds_external_data(tmp_path):
    onnx.save(onnx.load(MODEL), tmp_path / "model.onnx", save_as_external_data=True)
    session = tenon.InferenceSession(tmp_path / "model.onnx")
    assert_close(classify(pickle.loads(pickle.dumps(session))), classify(session), 0, 0)


def test_fallback_runs_what_tenon_lacks_and_says_so():
    nodes = [
        node("Add", "x one", "a"),
        node("Inverse", "a", "b", name="first", domain="com.microsoft"),
        node("Inverse", "b", "c", domain="com.microsoft"),
        node("Softmax", "c", "y"),
    ]
    square = ("float32", ["n", "n"])
    domains = {"com.microsoft": 1}
    model = make_model(nodes, {"x": square}, {"y": square}, {"one": np.float32(1)}, domains=domains)
    with pytest.raises(tenon.UnsupportedError, match="Inverse"):
        tenon.InferenceSession(model)
    with pytest.warns(tenon.TenonWarning, match="ONNX Runtime will run .*Inverse.*first"):
        session = tenon.InferenceSession(model, fallback="onnxruntime")
    assert len(session.fallback_nodes) == 2
    for size, each in ((3, session), (4, session), (2, pickle.loads(pickle.dumps(session)))):
        feed = {"x": randn(size, size)}
        assert_close(each.run(None, feed)[0], run_ort(model, feed)["y"])


def test_fallback_names_what_neither_can_run():
    model = one_node("Fancy", {"x": randn(2)}, outputs={"y": randn(2)}, domain="com.example")
    with pytest.raises(tenon.UnsupportedError, match="ONNX Runtime cannot run it either"):
        tenon.InferenceSession(model, fallback="onnxruntime")


def test_backend():
    model = onnx.load(MODEL)
    want = run_ort(MODEL, {"image": IMAGES[:2]})["probabilities"]
    assert tenon.backend.is_compatible(model)
    assert not tenon.backend.supports_device("CUDA")
    assert_close(tenon.backend.prepare(model).run([IMAGES[:2]])["probabilities"], want)
    assert_close(tenon.backend.run_model(model, {"image": IMAGES[:2]})[0], want)
    (total,) = tenon.backend.run_node(node("Add", "a b", "c"), [randn(3), randn(1)])
    assert_close(total, randn(3) + randn(1))
