tenon_target: 1
name: tidl
title: Texas Instruments' C7x accelerator, through TIDL
source: docs/operators.md of github.com/TexasInstruments/edgeai-tidl-tools, at revision 238cb8b.
evidence: documents
notes:
  - The limits of the AM62A and AM67A hold here for every chip.

opsets: 11-19
fallback: node
folds_constants: true
types: [float32]
fixed_shapes: true
quantization: {activations: minmax}
quantized_units: {types: [int8, uint8]}
model: {ir_version: 9}
define:
  long_axes: len([size for size in inputs[0].shape if size != 1])

every_node:
  require: {that: "len(inputs) == 0 or long_axes <= 6", note: a tensor has at most 6 axes}

operators:
  Abs, Acos, Asin, Asinh, Atan, Cos, Cosh, Elu, Exp, Floor, HardSigmoid, HardSwish: supported
  LeakyRelu, Log, Mish, Neg, Relu, Sigmoid, Sin, Sinh, Sqrt, Tan, Tanh, Transpose: supported
  Flatten, Squeeze, Unsqueeze, DepthToSpace, SpaceToDepth, InstanceNormalization: supported
  BatchNormalization, ReduceMean, ReduceSum: supported
  QuantizeLinear, DequantizeLinear: {types: any}

  Add, Sub, Mul, Div, Max, Min, Sum:
    require: {that: len(inputs) == 2, note: it takes two operands}
  Pow:
    require: {that: Y.constant and Y.size == 1, note: the exponent must be one constant}
  PRelu:
    require: {that: "slope.constant and slope.size in [1, X.shape[1]]", note: it has a constant slope for each channel}
  Clip:
    require:
      that: (min is absent or min.value <= 0) and (max is absent or max.value > 0)
      note: its bounds must lie around 0
  Cast:
    types: any
    require: {that: node.first or node.last, note: it must stand at an end of the model}
  Reshape, Expand:
    require: {that: "inputs[1].constant", note: its shape must be constant}

  Conv:
    require:
      - &stored {that: W.constant and X.rank == 4, note: it works on planes with constant weights}
      - {that: "strides[0] == strides[1]", note: both strides must be the same}
      - {that: "strides[0] != 2 or max(kernel_shape) <= 7", note: a stride of 2 takes at most 7x7}
      - {that: "strides[0] != 3 or kernel_shape != [3, 3]", note: 3x3 cannot have a stride of 3}
      - {that: "strides[0] != 4 or kernel_shape == [11, 11]", note: a stride of 4 takes only 11x11}
      - {that: "max(pads) <= X.shape[3]", note: its pads cannot exceed the width}
      - that: >-
          group == 1 or group != X.shape[1] or (kernel_shape == [1, 3] and strides[0] == 1)
          or (kernel_shape in [[3, 3], [5, 5], [7, 7]] and strides[0] <= 2)
        note: a depthwise one is 3x3, 5x5 or 7x7, with a stride of 1 or 2
  ConvTranspose:
    require:
      - *stored
      - that: kernel_shape in [[2, 2], [3, 3], [4, 4]] and strides == [2, 2] and max(dilations) == 1
        note: it is 2x2, 3x3 or 4x4, with a stride of 2
  AveragePool, MaxPool:
    require:
      - {that: X.rank == 4 and len(outputs) == 1, note: it works on planes and gives no indices}
      - {that: dilations is absent or max(dilations) == 1, note: it cannot be dilated}
    uncertain:
      when: max(kernel_shape) > 3 or max(strides) > 2
      avoid: true
      note: the vendor has validated windows up to 3x3, with strides up to 2
  GlobalAveragePool:
    require: {that: "X.rank <= 4 and product(X.shape[2:]) <= 1024", note: a plane has at most 1024 elements}
  Gemm:
    require:
      - {that: B.constant and transA == 0 and alpha == 1 and beta == 1, note: it is a plain layer with constant weights}
      - {that: "C is absent or C.size == C.shape[-1] == Y.shape[1]", note: it has one bias for each column}
  MatMul:
    require: {that: long_axes <= 4 and B.rank >= 2, note: it multiplies matrices of at most 4 axes}

  Softmax, TopK:
    require: {that: "node.axes[0] >= inputs[0].rank - 2", note: it works along one of the last two axes}
  LayerNormalization:
    require: {that: "node.axes == [X.rank - 1]", note: it normalizes the last axis alone}
  ArgMax, ArgMin:
    require:
      that: keepdims == 1 and node.axes == [data.rank - 3] and (node.opset < 12 or select_last_index == 0)
      note: it works along the channels, and keeps that axis
  ReduceMax, ReduceMin:
    require: {that: "keepdims == 1 and node.axes == [data.rank - 2] and long_axes <= 4", note: it reduces the height and keeps that axis}
  Concat:
    require: {that: "node.axes[0] >= max([1, concat_result.rank - 3])", note: "it joins channels, rows or columns"}
  Split:
    require: &single_image {that: "inputs[0].rank == 4 and inputs[0].shape[0] == 1", note: it cuts one image}
  Slice:
    require:
      - *single_image
      - {that: "steps is absent or all(s == 1 for s in steps.values)", note: its steps must be 1}
  Gather:
    require:
      - {that: not data.constant and data.rank > 1 and indices.rank == 1, note: it takes a list from a computed tensor}
      - {that: "product(data.shape[:node.axes[0]]) == 1", note: the axes before its own must have size 1}
  Pad:
    require:
      - that: mode == "constant" and (constant_value is absent or constant_value.value == 0)
        note: it pads with zeros
      - {that: "all(a >= data.rank - 2 for a in node.axes)", note: it pads rows and columns}
  GridSample:
    require: {that: 'X.rank == 4 and mode == "bilinear" and padding_mode == "zeros"', note: it is bilinear and pads with zeros}
  Resize:
    define:
      coordinates: coordinate_transformation_mode
      factor: Y.shape[3] / X.shape[3]
    require:
      - that: X.rank == 4 and X.shape[:2] == Y.shape[:2] and Y.shape[2] == factor * X.shape[2] and factor in [1, 2, 4, 8, 16, 32]
        note: it enlarges planes by one power of 2
      - {that: node.opset < 18 or antialias == 0, note: it has no antialiasing}
    allow:
      - mode == "linear" and coordinates in ["half_pixel", "pytorch_half_pixel"]
      - mode == "nearest" and coordinates in ["half_pixel", "pytorch_half_pixel"] and nearest_mode == "round_prefer_ceil"
      - mode == "nearest" and coordinates == "asymmetric" and nearest_mode == "floor"

patterns:
  gelu:
    steps:
      - scaled = Div(x, _)
      - curve = Erf(scaled)
      - gate = Add(curve, _)
      - product = Mul(x, gate)
      - _ = Mul(product, _)
