"""Time tree ensembles from scikit-learn, XGBoost and LightGBM beside ONNX Runtime."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxmltools
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from turns import ratio_in_turns, sessions
from xgboost import XGBClassifier, XGBRegressor

FEATURES, BATCHES, THREADS = 30, (1, 10_000), (1, 2)


def exports(x: Any, y: Any) -> Iterator[tuple[str, Any]]:
    ports = [("X", FloatTensorType([None, FEATURES]))]
    forest = RandomForestClassifier(100, max_depth=12, random_state=0).fit(x, y)
    yield "scikit-learn, forest", to_onnx(forest, x[:1], options={"zipmap": False})
    boosted = GradientBoostingRegressor(max_features=5, random_state=0).fit(x, y)
    yield "scikit-learn, boosting", to_onnx(boosted, x[:1])
    for kind in (XGBClassifier, XGBRegressor):
        yield kind.__name__, onnxmltools.convert_xgboost(kind().fit(x, y), initial_types=ports)
    for kind in (LGBMClassifier, LGBMRegressor):
        model = kind(verbose=-1).fit(x, y)
        yield kind.__name__, onnxmltools.convert_lightgbm(model, initial_types=ports, zipmap=False)


def main() -> None:
    x, y = make_classification(
        max(BATCHES), FEATURES, n_informative=15, n_classes=3, random_state=0
    )
    x = x.astype(np.float32)
    cases = [(threads, batch) for threads in THREADS for batch in BATCHES]
    print("| Model |", *(f"Batch {batch:,}, threads {threads} |" for threads, batch in cases))
    print("|---|" + "--:|" * len(cases))
    for name, model in exports(x[:3000], y[:3000]):
        ratios = []
        for threads, batch in cases:
            own, peer = sessions(model.SerializeToString(), threads)
            feeds = {"X": x[:batch]}
            np.testing.assert_allclose(own.run(None, feeds)[-1], peer.run(None, feeds)[-1], 0, 1e-5)
            ratios.append(ratio_in_turns(own, peer, feeds, seconds=0.03))
        print(f"| {name} |", *(f"{ratio:.2f} |" for ratio in ratios))


if __name__ == "__main__":
    main()
