tenon_target: 1
name: coelanox
title: Coelanox, a packager and CPU runtime with no fallback
source: >-
  The vendor's ONNX support page (www.coelanox.com/docs/cnox/onnx-supported-ops) and its document
  "Known limitations".
notes:
  - This target follows the vendor's published documents, not the vendor's translator.
  - The vendor calls its list of direct operators representative, so it may take more.

opsets: 13
default_opset: 13
runs_on: host
fallback: none
fixed_shapes: true

every_node:
  uncertain:
    when: outputs[0].dtype not in ["float32", "bool"]
    note: the vendor's working type is float32, and it does not say what becomes of others

operators:
  Add, Sub, Mul, Div, Sqrt, Pow, Exp, Log, Cos, Sin, Min, Max: direct
  Relu, Sigmoid, Tanh, Softmax, LogSoftmax: direct
  MatMul, Gemm, Conv, BatchNormalization, Dropout: direct
  MaxPool, AveragePool, GlobalAveragePool, GlobalMaxPool: direct
  Reshape, Transpose, Concat, Split, Slice, Gather, Expand, Identity: direct
  ReduceSum, ReduceMean, ReduceMax, ReduceMin, ReduceProd: direct
  Equal, Greater, GreaterOrEqual, Less, LessOrEqual, And, Or, Not: direct

  ScatterElements, ScatterND:
    level: direct
    uncertain: the vendor lists "Scatter and its variants" without naming them

  LayerNormalization:
    level: direct
    note: ONNX defines it only from opset 17, so tenon writes it out.
  Gelu:
    level: direct
    note: ONNX defines it only from opset 20, so tenon writes it out.

  Clip: {level: decomposed, into: Max and Min}
  Neg: {level: decomposed, into: Mul by -1}
  Reciprocal: {level: decomposed, into: Div}
  Flatten, Squeeze, Unsqueeze: {level: decomposed, into: Reshape}

  Abs:
    level: decomposed
    into: Pow and Sqrt
    warn: >-
      the vendor's Abs squares its input, which overflows above 1.8e19 and loses precision below
      1e-19; `tenon convert` writes an exact form

  Mean:
    level: decomposed
    into: Add and Div
    warn: the vendor's Mean sums first, which can overflow

  MeanVarianceNormalization:
    level: decomposed
    into: ReduceMean, Sub, Pow, Sqrt and Div
    warn: >-
      the vendor's decomposition, as listed, lacks ONNX's epsilon, so constant input gives NaN;
      `tenon convert` writes a form that has it

  Constant:
    level: decomposed
    into: a weight

  LSTM:
    level: decomposed
    into: a subgraph of primitives
    require:
      - that: direction == "forward"
        fix: "`tenon convert` unrolls an LSTM of fixed length in any direction"
    uncertain: the vendor says that its LSTM has further limits, and does not publish them

  If, Loop:
    level: rejected
    fix: export one fixed path, and move the control flow into the application
