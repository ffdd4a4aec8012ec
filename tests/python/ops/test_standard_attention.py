"""Attention on the tiled kernels, on the plain one and written out, against ONNX's reference."""

import numpy as np
import onnx
import pytest

from support import (
    assert_close,
    make_model,
    node,
    one_node,
    operators,
    randn,
    run_ort,
    run_reference,
    run_tenon,
    save,
    tenon,
)

INPUTS = ["q", "k", "v", "mask", "past_k", "past_v", "lengths"]


def attention(feeds, opset=25, **attributes):
    names = [name if name in feeds else "" for name in INPUTS]
    while not names[-1]:
        names.pop()
    return make_model([node("Attention", names, "y", **attributes)], feeds, ["y"], opset=opset)


def heads(queries, keys):
    return {"q": randn(2, 4, queries, 8), "k": randn(2, 2, keys, 8), "v": randn(2, 2, keys, 5)}


def assert_all_forms_agree(model, feeds, folder):
    want = run_reference(model, feeds)
    assert_close(run_tenon(model, feeds), want)
    assert_close(run_tenon(model, feeds, "--no-optimize"), want)
    tenon("convert", save(model, folder / "new.onnx"), "-o", folder / "old.onnx", "--opset", 18)
    assert_close(run_ort(folder / "old.onnx", feeds), want)


@pytest.mark.parametrize("seed", range(40))
def test_windows_caches_and_masks(seed, tmp_path):
    rng = np.random.default_rng(seed)
    queries, keys = rng.choice([1, 3, 21, 70]), rng.choice([2, 64, 150])
    feeds, total = heads(queries, keys), keys
    if seed % 3 == 0:
        feeds["lengths"] = rng.integers(0, keys + 1, 2)
    elif seed % 3 == 1:
        feeds |= {"past_k": randn(2, 2, 67, 8), "past_v": randn(2, 2, 67, 5)}
        total += 67
    if rng.random() < 0.5:
        mask = randn(2, 1, queries, max(total - rng.integers(4), 2))
        feeds["mask"] = mask if rng.random() < 0.5 else mask > 0
    left, right = (int(rng.choice([-1, 0, 2, 66, 2**63 - 1])) for _ in range(2))
    model = attention(feeds, is_causal=seed % 2, left_window_size=left, right_window_size=right)
    assert_all_forms_agree(model, feeds, tmp_path)


@pytest.mark.parametrize("queries", [3, 20])
@pytest.mark.parametrize("hidden", [False, -np.inf, np.finfo("f").min, -1e9])
def test_left_padded_positions(hidden, queries, tmp_path):
    seen = np.tri(queries, dtype=bool) & (np.arange(queries) >= np.reshape([2, 0], (2, 1, 1, 1)))
    mask = seen if hidden is False else np.where(seen, 0, hidden).astype("f")
    feeds = heads(queries, queries) | {"mask": mask}
    for causal in (0, 1):
        assert_all_forms_agree(attention(feeds, 23, is_causal=causal), feeds, tmp_path)


@pytest.mark.parametrize("flags", [[], ["--no-optimize"]])
def test_the_unfilled_part_of_a_cache_is_not_read(flags):
    feeds = heads(6, 9) | {"lengths": np.array([7, 7])}
    model = attention(feeds, is_causal=1)
    want = run_reference(model, feeds)
    feeds["k"][:, :, 7:] = feeds["v"][:, :, 7:] = np.nan
    assert_close(run_tenon(model, feeds, *flags), want)
    with pytest.raises(AssertionError, match=r"nonpad_kv_seqlen\[1\] is 10, but there are 9 keys"):
        run_tenon(model, feeds | {"lengths": np.array([7, 10])}, *flags)


def test_head_counts_are_dropped_where_opset_25_forbids_them(tmp_path):
    model = one_node("Attention", heads(3, 3), opset=23, q_num_heads=4, kv_num_heads=2)
    tenon("convert", save(model, tmp_path / "old.onnx"), "-o", tmp_path / "new.onnx", "--opset", 25)
    onnx.checker.check_model(tmp_path / "new.onnx", full_check=True)
    assert operators(tmp_path / "new.onnx") == ["Attention"]
