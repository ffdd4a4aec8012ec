"""Cases for the rules of src/ops/network/experimental.c."""

import numpy as np

from rule_cases import Case, const, floats

X = [floats(2, 3, 5, 6, extreme=False)]
BOUNDS = [np.int32([1, -4]), np.int32([9, -1])]

CASES = [
    Case("scale_as_product", "Scale", 8, X, {"scale": -2.5}),
    Case("affine_as_arithmetic", "Affine", 8, X, {"alpha": 0.5, "beta": -3.0}),
    *(
        Case("scale_around_activation", op, 8, X, {"alpha": 1.5, "beta": -0.7})
        for op in ("ScaledTanh", "ParametricSoftplus")
    ),
    Case("upgrade_thresholded_relu", "ThresholdedRelu", 8, X, {"alpha": 0.3}),
    Case("upgrade_dynamic_slice", "DynamicSlice", 9, [*X, *BOUNDS]),
    Case("upgrade_dynamic_slice", "DynamicSlice", 9, [*X, *BOUNDS, const(np.int32([3, 2]))]),
    Case("image_scaler_as_arithmetic", "ImageScaler", 7, X, {"scale": 0.25, "bias": [0.5, -1, 2]}),
    Case("crop_as_slice", "Crop", 7, X, {"border": [1, 2, 3, 0]}),
    Case("crop_as_slice", "Crop", 7, X, {"border": [1, 2, 0, 0], "scale": [2, 4]}),
    *(
        Case(
            "upgrade_mean_variance_norm",
            "MeanVarianceNormalization",
            8,
            X,
            {"across_channels": across, "normalize_variance": normalize},
        )
        for across in (0, 1)
        for normalize in (0, 1)
    ),
]
