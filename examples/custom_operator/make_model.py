"""Writes a model that uses com.example:SoftClip between two standard operators."""

import sys

import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>
soft_clip (float[n] x) => (float[n] y) {
    doubled = Add(x, x)
    clipped = com.example.SoftClip <limit = 6.0> (doubled)
    y = Abs(clipped)
}
"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(MODEL), sys.argv[1])
