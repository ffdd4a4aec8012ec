tenon_target: 1
name: qnn
title: Qualcomm Hexagon, through ONNX Runtime's QNN provider
source: >-
  The operator list of github.com/onnxruntime/onnxruntime-qnn, corrected by asking its compiler for
  each chip.
evidence: {tool: onnxruntime-qnn, version: 2.7.0}
notes:
  - The chip computes float32 models in float16.

opsets: 7-23
fallback: node
folds_constants: true
types: [float32, float16]
fixed_shapes: true
quantized_units: {types: [int8, uint8, int16, uint16]}
unlisted_fix: keep it near an end of the model, where the host runs it at little cost

every_node:
  require:
    - that: all(t.rank <= 5 for t in inputs) and all(t.rank <= 5 for t in outputs)
      note: a tensor has at most 5 axes

operators:
  Abs, Clip, Exp, Gelu, LeakyRelu, PRelu, Reciprocal, Relu: supported
  Sigmoid, Softmax, ThresholdedRelu, Add, Sub, Div, Sum, Mean: supported
  Equal, Greater, GreaterOrEqual, Less, LessOrEqual: supported
  DepthToSpace, SpaceToDepth, GlobalAveragePool, LRN, GRU, LSTM: supported
  Mul:
    require:
      that: >-
        C.rank <= 4 or not node.first or not B.constant or
        not any(op in ["Reshape", "Squeeze", "Flatten"] for op in node.consumers)
      fatal: true
      note: an input of 5 axes cannot be scaled by a constant and then reshaped
  Identity, Reshape, Flatten, Squeeze, Unsqueeze, Concat, Split, Slice, Expand, Tile, Gather:
    types: &movable [float32, float16, int32, int64]
    require:
      that: outputs[0].dtype != "int64" or max(inputs[0].rank, outputs[0].rank) <= 4
      fatal: true
      note: an int64 tensor has at most 4 axes
  Transpose:
    types: [float32, float16, int32]
    require:
      that: data.dtype != "int32" or (data.rank <= 4 and "Reshape" not in node.producers)
      note: integers have at most 4 axes, also before a Reshape
  Cast:
    types: any
    require:
      - that: not node.last or output.dtype not in ["float64", "int8", "int16"]
        note: it cannot give the model an output of this type
      - that: not node.last or output.dtype != "int64" or input.dtype == "int32"
        note: only int32 can become an int64 output of the model
      - that: input.rank <= 4 or not any(t.dtype in ["bool", "int64"] for t in [input, output])
        fatal: true
        note: bool and int64 have at most 4 axes
  Where, QuantizeLinear, DequantizeLinear: {types: any}

  Ceil, Floor, Round, Sign, Sin, Cos, Sqrt, Selu, Mish, Softplus, Max, Min, LogSoftmax:
    require: &four_axes
      that: inputs[0].rank <= 4 and outputs[0].rank <= 4
      note: it works on at most 4 axes
  Atan, Elu, HardSigmoid, HardSwish, Log, Neg, Tan, Tanh, ReduceL2:
    require: *four_axes
  And, Or, Not:
    types: any
    require: *four_axes
  ArgMax, ArgMin:
    require:
      - *four_axes
      - {that: node.opset < 12 or select_last_index == 0, note: of equal elements it finds the first}
  GlobalMaxPool, ReduceMax, ReduceMin, ReduceLogSumExp, GatherElements, GroupNormalization:
    require: *four_axes
  BatchNormalization, InstanceNormalization:
    require:
      - *four_axes
      - {that: "inputs[1].constant and inputs[2].constant", note: its weights must be constant}
  ReduceMean, ReduceSum: supported

  CumSum:
    require:
      - *four_axes
      - {that: exclusive == 0 and reverse == 0, note: it is neither exclusive nor reversed}
  Pow:
    require: {that: Z.rank <= 4, fatal: true, note: it works on at most 4 axes}

  Conv:
    require:
      - that: min(dilations) == max(dilations)
        fatal: true
        note: the dilation must be the same along each axis
      - that: max(dilations) == 1 or X.rank == 4 or (X.rank == 3 and group == 1)
        fatal: true
        note: only a plane, or a line without groups, can be dilated
      - that: max(dilations) == 1 or max(strides) == 1 or W.shape[1] > 1
        fatal: true
        note: with one channel in each group, it cannot be both dilated and strided
      - that: auto_pad in ["NOTSET", "VALID"] or min(W.shape[2:]) >= max(strides)
        fatal: true
        note: automatic padding needs a kernel as long as the stride
  ConvTranspose:
    require: &no_dilation {that: max(dilations) == 1, note: it cannot be dilated}
  AveragePool:
    require: {that: "node.opset < 19 or max(dilations) == 1", note: it cannot be dilated}
  MaxPool:
    require:
      - *four_axes
      - *no_dilation
      - {that: Indices is absent, note: it gives no indices}
  LpPool:
    require:
      - *four_axes
      - {that: p <= 2, note: p is 1 or 2}
      - {that: "node.opset < 18 or max(dilations) == 1", note: it cannot be dilated}

  Gemm:
    require: {that: alpha == 1 and beta == 1, note: alpha and beta must be 1}
  MatMul:
    require: {that: A.rank <= 4 or A.rank == B.rank, note: 5 axes need as many in both factors}
  LayerNormalization:
    require:
      - *four_axes
      - {that: "node.axes == [X.rank - 1]", note: it normalizes the last axis alone}
      - {that: Mean is absent and InvStdDev is absent, note: it gives no statistics}
  LpNormalization:
    require:
      - *four_axes
      - {that: "p == 2 and node.axes[0] <= 2", note: only the Euclidean norm is taken}
  TopK:
    require:
      - *four_axes
      - {that: "node.axes == [X.rank - 1] and largest == 1", note: it takes the largest of each row}
  Pad:
    require:
      - *four_axes
      - {that: pads.constant and mode != "wrap", note: "its pads must be constant, and not wrap"}
  Resize:
    require:
      - *four_axes
      - {that: node.opset < 18 or antialias == 0, note: it has no antialiasing}
      - {that: "X.rank >= 3 and X.shape[:2] == Y.shape[:2]", note: it resizes only the axes after the channels}
      - {that: "X.rank == 4 or X.shape[2] > 1", note: a line has more than one element}
      - that: mode != "nearest" or coordinate_transformation_mode != "asymmetric" or nearest_mode in ["floor", "round_prefer_ceil"]
        note: asymmetric coordinates are rounded down, or to the nearest with halves up
      - that: mode != "cubic" or (Y.shape[-1] >= X.shape[-1]) == (Y.shape[-2] >= X.shape[-2])
        note: a cubic one cannot shrink one axis and enlarge another
      - that: coordinate_transformation_mode in ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
  GridSample:
    require:
      - *four_axes
      - {that: 'mode not in ["cubic", "bicubic"]', note: it is not cubic}

patterns:
  gelu:
    steps:
      - scaled = Div(x, _)
      - curve = Erf(scaled)
      - gate = Add(curve, _)
      - product = Mul(x, gate)
      - _ = Mul(product, _)

variants:
  chip:
    v75: {title: "Qualcomm Hexagon v75 (Snapdragon 8 Gen 3), through ONNX Runtime's QNN provider"}
    v73: {title: "Qualcomm Hexagon v73 (Snapdragon 8 Gen 2), through ONNX Runtime's QNN provider"}
    v79: {title: "Qualcomm Hexagon v79 (Snapdragon 8 Elite), through ONNX Runtime's QNN provider"}
  precision:
    float16:
    int8:
      quantization: {activations: minmax}
      types: [float32]
      operators:
        ReduceLogSumExp, GroupNormalization: unlisted
