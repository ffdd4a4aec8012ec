"""Element-wise rules. Their oracle is NumPy in float64, so that they answer for every digit."""

import math

import numpy as np

from rule_cases import Case, const, floats, ints

SPECIAL = np.float32([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 2.5, -2.5, 1e-40])


def exact(function):
    def oracle(*arrays):
        return [np.asarray(function(*(x.astype(np.float64) for x in arrays)), arrays[0].dtype)]

    return oracle


def formula(rule, op, opset, function, attributes=None, atol=1e-37, **domain):
    """A unary rule, on finite numbers and then on infinities and NaN."""
    inputs = [floats(400, **domain), SPECIAL]
    return [
        Case(rule, op, opset, [x], attributes or {}, oracle=exact(function), rtol=2e-5, atol=atol)
        for x in inputs
    ]


def softplus(x):
    return np.logaddexp(0, x)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elu(x, alpha, width=1):
    return np.where(x > 0, x, alpha * np.expm1(x / width))


def gelu(x):
    return x / 2 * np.vectorize(math.erfc)(-x / math.sqrt(2))


def tanh_gelu(x):
    return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


def small(*shape, dtype):
    return ints(*shape, low=1, high=np.iinfo(dtype).max, dtype=dtype)


WIDE = {"low": -(2**63), "high": 2**63 - 1}
TIES = {"low": -1, "high": 2}
CASES = [
    *formula("neg_as_product", "Neg", 13, np.negative),
    *formula("abs_as_max", "Abs", 13, np.abs),
    *formula("reciprocal_as_quotient", "Reciprocal", 13, np.reciprocal),
    *formula("sign_by_comparison", "Sign", 13, np.sign),
    *formula("ceil_as_floor", "Ceil", 13, np.ceil),
    *formula("tan_as_quotient", "Tan", 22, np.tan),
    *formula("asin_by_atan", "Asin", 22, np.arcsin, low=-1, high=1),
    *formula("acos_by_atan", "Acos", 22, np.arccos, low=-1, high=1),
    *formula("cosh_by_exp", "Cosh", 22, np.cosh),
    *formula("sinh_as_product", "Sinh", 22, np.sinh),
    *formula("asinh_by_log", "Asinh", 22, np.arcsinh),
    *formula("acosh_by_log", "Acosh", 22, np.arccosh),
    *formula("atanh_by_log", "Atanh", 22, np.arctanh),
    *formula("relu_as_max", "Relu", 14, lambda x: np.maximum(x, 0)),
    *formula(
        "leaky_relu_by_halves", "LeakyRelu", 16, lambda x: np.where(x < 0, 3 * x, x), {"alpha": 3.0}
    ),
    *formula(
        "hard_sigmoid_as_clip", "HardSigmoid", 22, lambda x: np.clip(x / 5 + 0.5, 0, 1), atol=1e-7
    ),
    *formula(
        "hard_swish_as_product",
        "HardSwish",
        22,
        lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
        atol=1e-6,
    ),
    *formula("gelu_by_definition", "Gelu", 20, gelu, atol=1e-6),
    *formula("gelu_by_definition", "Gelu", 20, tanh_gelu, {"approximate": "tanh"}, atol=1e-6),
    *formula("elu_by_halves", "Elu", 22, lambda x: elu(x, 2), {"alpha": 2.0}, atol=1e-6),
    *formula("celu_by_halves", "Celu", 12, lambda x: elu(x, 2, 2), {"alpha": 2.0}, atol=1e-6),
    *formula("selu_as_scaled_elu", "Selu", 22, lambda x: 1.050701 * elu(x, 1.6732632), atol=1e-6),
    *formula("softplus_by_halves", "Softplus", 22, softplus),
    *formula("softsign_as_quotient", "Softsign", 22, lambda x: x / (1 + np.abs(x))),
    *formula("mish_as_product", "Mish", 22, lambda x: x * np.tanh(softplus(x)), atol=1e-30),
    *formula(
        "swish_as_product", "Swish", 24, lambda x: x * sigmoid(x / 2), {"alpha": 0.5}, atol=1e-30
    ),
    Case("thresholded_relu_as_where", "ThresholdedRelu", 10, [floats(99)]),
    Case("shrink_as_where", "Shrink", 9, [floats(99)], {"bias": 0.25, "lambd": 1.0}),
    Case(
        "shrink_as_where",
        "Shrink",
        9,
        [ints(99, low=-9, dtype=np.int8)],
        {"bias": 1.5, "lambd": 2.5},
    ),
    Case("abs_as_max", "Abs", 13, [ints(9, **WIDE)]),
    Case("abs_as_max", "Abs", 13, [small(9, dtype=np.uint8)]),
    Case("sign_by_comparison", "Sign", 13, [ints(9, high=3, dtype=np.uint16)]),
    Case("prelu_by_halves", "PRelu", 16, [floats(2, 3, 9), floats(3, 1, extreme=False)]),
    Case(
        "prelu_slopes_by_channel",
        "PRelu",
        6,
        [floats(2, 3, 3), floats(3, extreme=False)],
        oracle=lambda x, slope: [np.where(x < 0, x * slope[:, None], x)],
    ),
    Case("clip_bounds_as_inputs", "Clip", 10, [floats(99)], {"max": 0.5}),
    Case(
        "clip_as_max_then_min", "Clip", 13, [SPECIAL, const(np.float32(-2)), const(np.float32(2))]
    ),
    Case("clip_as_max_then_min", "Clip", 13, [floats(9), np.float32(1), np.float32(-1)]),
    Case("clip_as_max_then_min", "Clip", 13, [ints(9, **WIDE), None, const(2**60 + 1)]),
    Case("extreme_by_pairs", "Max", 13, [floats(2, 1), floats(5), SPECIAL.reshape(2, 5)]),
    Case("extreme_by_pairs", "Min", 13, [floats(9)]),
    Case(
        "sum_by_pairs", "Sum", 13, [floats(2, 1, extreme=False), floats(3), floats(extreme=False)]
    ),
    Case(
        "mean_as_sum_of_shares",
        "Mean",
        13,
        [floats(400, low=0)] * 3,
        oracle=exact(lambda *xs: sum(xs) / 3),
        atol=1e-37,
    ),
    *(
        Case("small_integers_in_int32", op, 14, [small(50, dtype=dtype)] * 2)
        for op, dtype in [
            ("Add", np.int8),
            ("Sub", np.uint8),
            ("Mul", np.uint16),
            ("Div", np.int16),
        ]
    ),
    Case(
        "tn_align_second_input",
        "Sub",
        6,
        [floats(2, 3, 3, 3), floats(3, 3)],
        {"broadcast": 1, "axis": 1},
        oracle=lambda x, y: [x - y[..., None]],
    ),
    Case("greater_as_less", "Greater", 13, [SPECIAL[:, None], SPECIAL]),
    Case("less_or_equal_by_parts", "LessOrEqual", 16, [SPECIAL[:, None], SPECIAL]),
    Case("greater_or_equal_by_parts", "GreaterOrEqual", 16, [SPECIAL[:, None], SPECIAL]),
    Case("greater_or_equal_by_parts", "GreaterOrEqual", 16, [ints(30, **TIES), ints(30, **TIES)]),
    Case("xor_as_not_equal", "Xor", 7, [ints(30, high=2, dtype=bool)] * 2),
    Case("bitwise_not_as_difference", "BitwiseNot", 18, [ints(30, **WIDE)]),
    Case("bitwise_not_as_difference", "BitwiseNot", 18, [small(30, dtype=np.uint8)]),
    Case("bitwise_or_as_sum", "BitwiseOr", 18, [ints(30, **WIDE)] * 2),
    Case("is_nan_as_unequal_to_itself", "IsNaN", 20, [SPECIAL]),
    *(
        Case(
            "is_inf_by_comparison",
            "IsInf",
            20,
            [SPECIAL],
            {"detect_positive": up, "detect_negative": down},
        )
        for up in (0, 1)
        for down in (0, 1)
    ),
    Case(
        "cast_without_idle_attributes",
        "Cast",
        19,
        [floats(50)],
        {"to": 10, "saturate": 0},
        oracle=lambda x: [x.astype(np.float16)],
    ),
    Case("cast_like_as_cast", "CastLike", 19, [floats(50), np.float64([0])]),
]
