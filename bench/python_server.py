"""The usual way to serve ONNX Runtime: FastAPI, with the model that MODEL names."""

import json
import os

import numpy as np
import onnxruntime
from fastapi import FastAPI, Request, Response

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["MODEL"], options)
app = FastAPI()


async def infer(request: Request) -> Response:
    inputs = json.loads(await request.body())["inputs"]
    feeds = {x["name"]: np.array(x["data"], np.float32).reshape(x["shape"]) for x in inputs}
    outputs = [
        {"name": port.name, "datatype": "FP32", "shape": y.shape, "data": y.ravel().tolist()}
        for port, y in zip(session.get_outputs(), session.run(None, feeds), strict=True)
    ]
    return Response(json.dumps({"outputs": outputs}), media_type="application/json")


app.post("/v2/models/model/infer")(infer)
