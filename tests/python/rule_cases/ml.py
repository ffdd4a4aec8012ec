"""The rewrites of ai.onnx.ml, and of the operators that scikit-learn's pipelines add."""

import numpy as np

from . import Case, const, floats

ROWS = floats(4, 3, extreme=False)
WEIGHTS = {"coefficients": [0.5, -1.0, 2.0, 0.25, 1.5, -0.75], "intercepts": [0.1, -0.2]}


def case(rule, op, inputs, domain="ai.onnx.ml", outputs=1, **attributes):
    return Case(rule, op, 1, inputs, attributes, outputs=outputs, domain=domain)


CASES = [
    case("scale_as_arithmetic", "Scaler", [ROWS], offset=[1.0, 2, 3], scale=[0.5, -1, 4]),
    case("binarize_by_comparing", "Binarizer", [floats(4, 3)], threshold=0.3),
    case("extract_by_gathering", "ArrayFeatureExtractor", [ROWS, const([2, 0])]),
    case("vectorize_by_joining", "FeatureVectorizer", [ROWS, ROWS], inputdimensions=[3, 3]),
    case(
        "impute_by_choosing",
        "Imputer",
        [np.float32([[np.nan, 1, 2], [0, np.nan, 3]])],
        imputed_value_floats=[7.0, 8, 9],
        replaced_value_float=np.nan,
    ),
    *(
        case("normalize_by_reducing", "Normalizer", [rows], norm=norm)
        for norm in ("MAX", "L1", "L2")
        for rows in (ROWS, np.zeros((1, 3), np.float32))
    ),
    case("regress_by_gemm", "LinearRegressor", [ROWS], targets=2, **WEIGHTS),
    *(
        case(
            "classify_by_gemm",
            "LinearClassifier",
            [ROWS],
            outputs=2,
            classlabels_ints=[4, 9],
            post_transform=transform,
            **WEIGHTS,
        )
        for transform in ("NONE", "SOFTMAX", "LOGISTIC")
    ),
    *(
        case("distances_by_product", "CDist", [ROWS, ROWS], "com.microsoft", metric=metric)
        for metric in ("euclidean", "sqeuclidean")
    ),
    case("expand_dims_as_unsqueeze", "ExpandDims", [ROWS, const(np.int32(-1))], "com.microsoft"),
    case("as_standard_operator", "Trilu", [ROWS], "com.microsoft", upper=0),
]
