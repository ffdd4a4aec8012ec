"""The string operators against Python's own strings and regular expressions."""

import itertools
import re

import numpy as np
import pytest

from support import make_model, node, one_node, run_tenon

ATOMS = ["a", "b", "é", ".", "[ab]", "[^a]", r"\w", r"\W", r"[\d-]", r"\x61", "[a-é]", r"\."]
PLACES = ["^", r"\b", r"\A"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "{2}", "{0,2}", "{1,}"]


def strings(*items):
    return np.array(items, object)


def random_pattern(rng, depth=0):
    def piece():
        if rng.random() < 0.1:
            return rng.choice(PLACES)
        is_group = depth < 2 and rng.random() < 0.3
        opening = rng.choice(["(", "(?:", "(?s:"])
        atom = f"{opening}{random_pattern(rng, depth + 1)})" if is_group else rng.choice(ATOMS)
        return atom + rng.choice(REPEATS)

    branches = ["".join(piece() for _ in range(rng.integers(4))) for _ in range(rng.integers(1, 4))]
    return "|".join(branches)


def test_regular_expressions_match_as_in_python(rng):
    texts = [
        "".join(each) for size in range(4) for each in itertools.product("abA1é\n.", repeat=size)
    ]
    patterns = [random_pattern(rng) for _ in range(150)] + [
        "(?i)a[^b]",
        "(?m)a$\n^b",
        "a{x",
        "[]a]+",
    ]
    nodes = [node("RegexFullMatch", "x", f"y{i}", pattern=each) for i, each in enumerate(patterns)]
    feeds = {"x": strings(*texts)}
    got = run_tenon(make_model(nodes, feeds, [each.output[0] for each in nodes], opset=20), feeds)
    for pattern, matches in zip(patterns, got.values(), strict=True):
        want = [bool(re.fullmatch(pattern, text, re.ASCII)) for text in texts]
        assert matches.tolist() == want, pattern


def test_a_pattern_that_backtracking_never_finishes():
    feeds = {"x": strings("a" * 5000, "a" * 5000 + "b")}
    model = one_node("RegexFullMatch", feeds, opset=20, pattern="(a*)*b")
    assert run_tenon(model, feeds)["y"].tolist() == [False, True]


@pytest.mark.parametrize("delimiter", ["", "-", "--"])
@pytest.mark.parametrize("maxsplit", [0, 1, 9])
def test_split_as_in_python(delimiter, maxsplit):
    feeds = {"x": strings("a-b--c", "--", " a \t b c", "-a", "abc")}
    model = one_node(
        "StringSplit", feeds, outputs=("y", "n"), opset=20, delimiter=delimiter, maxsplit=maxsplit
    )
    got = run_tenon(model, feeds)
    pieces = [row[:count].tolist() for row, count in zip(got["y"], got["n"], strict=True)]
    assert pieces == [text.split(delimiter or None, maxsplit) for text in feeds["x"]]


def test_case_changes_beyond_ascii():
    feeds = {"x": strings("École", "ÜBER", "Понедельник", "中文")}
    model = one_node("StringNormalizer", feeds, case_change_action="UPPER", stopwords=["über"])
    assert run_tenon(model, feeds)["y"].tolist() == ["ÉCOLE", "ПОНЕДЕЛЬНИК", "中文"]
