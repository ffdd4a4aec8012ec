"""Classifies the held-out digits with Ray Data, on two workers that each hold a tenon session.

    pip install . "ray[data]"
    python examples/ray/batch_inference.py [OUT.npy]

It starts a private cluster on this machine. To use your own, call ray.init() with its address:
the session is pickled with its model, so the workers need tenon but not the file.
"""

import os
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tenon

# Ray reads these when it is imported. The second keeps all its servers on the loopback address.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import ray

DIGITS = Path(__file__).resolve().parents[1] / "digits"
WORKERS = 2
BATCH = 30

Batch = dict[str, NDArray[Any]]


class Classifier:
    def __init__(self, session: tenon.InferenceSession) -> None:
        self.session = session

    def __call__(self, batch: Batch) -> Batch:
        (probabilities,) = self.session.run(None, {"image": batch["image"]})
        worker = np.full(len(probabilities), os.getpid())
        return {"row": batch["row"], "probabilities": probabilities, "worker": worker}


def classify(images: NDArray[np.float32]) -> NDArray[np.float32]:
    # This job is so short that the first worker to start would otherwise finish it alone.
    ray.data.DataContext.get_current().wait_for_min_actors_s = 300
    rows = [{"row": row, "image": image} for row, image in enumerate(images)]
    results = (
        ray.data.from_items(rows, override_num_blocks=len(rows) // BATCH)
        .map_batches(
            Classifier,
            fn_constructor_args=(tenon.InferenceSession(DIGITS / "model.onnx", threads=1),),
            compute=ray.data.ActorPoolStrategy(size=WORKERS),
            batch_size=BATCH,
        )
        .take_all()
    )
    print(f"{len({result['worker'] for result in results})} workers took part")
    return np.stack([x["probabilities"] for x in sorted(results, key=lambda x: x["row"])])


@contextmanager
def private_cluster() -> Iterator[None]:
    """Even with usage statistics off, Ray asks the clouds' metadata services where it runs, unless
    it finds a cluster file in the home folder. So it gets a home folder with an empty one."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ |= {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
        ray.init("local", num_cpus=WORKERS + 1, include_dashboard=False)
        try:
            yield
        finally:
            ray.shutdown()


def main() -> None:
    data = np.load(DIGITS / "held_out.npz")
    with private_cluster():
        probabilities = classify(data["image"])
    print(f"{(probabilities.argmax(1) == data['labels']).sum()} of {len(probabilities)} are right")
    if len(sys.argv) > 1:
        np.save(sys.argv[1], probabilities)


if __name__ == "__main__":
    main()
