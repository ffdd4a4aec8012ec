tenon_target: 1
name: rknn
title: Rockchip's NPU, through RKNN-Toolkit2
source: >-
  doc/RKNNToolKit2_OP_Support-2.3.0.md of github.com/airockchip/rknn-toolkit2, corrected by asking
  the toolkit for each chip where it places each layer.
evidence: {tool: rknn-toolkit2, version: 2.3.2}
notes:
  - The chip computes float32 models in float16.

opsets: 11-19
fallback: node
folds_constants: true
types: [float32, float16]
fixed_shapes: true
always_write: [axis, epsilon] # the toolkit fails on a LayerNormalization without them
quantized_units: {types: [int8, uint8]}
unlisted_fix: keep it near an end of the model, where the host runs it at little cost

model:
  fixed_shapes: true
  require:
    - {that: all(t.rank > 0 for t in inputs), note: an input cannot be a scalar}

operators:
  Abs, Clip, Elu, HardSigmoid, HardSwish, LeakyRelu, Neg, PRelu, Relu, Sigmoid, Softplus: supported
  Tanh, ThresholdedRelu, BatchNormalization, InstanceNormalization: supported
  GlobalAveragePool, GlobalMaxPool, MatMul, ReduceSum, Concat, Split, Sum: supported
  Identity, Dropout, Reshape, Flatten, Squeeze, Unsqueeze: supported
  QuantizeLinear, DequantizeLinear: {types: any}
  Cast:
    require:
      that: output.dtype in ["float32", "float16"] and not (node.first and node.last)
      note: only a cast between floats, beside a layer, is dropped

  Add, Sub, Mul:
    require: &single_batch
      that: outputs[0].rank <= 4 or outputs[0].shape[0] == 1
      note: 5 axes need a batch of 1
  Div:
    require:
      - *single_batch
      - {that: not A.constant, note: a constant cannot be divided}
      - {that: "B.constant or (C.rank == 4 and C.shape[2] * C.shape[3] > 1)", note: a computed divisor needs planes}
  Max:
    require:
      that: len(inputs) == 2 and all(t.rank == 4 for t in inputs)
      note: it takes two operands of 4 axes
  Pow:
    require:
      that: Y.rank == 0 and Y.value in [0.5, 2, 3] and X.rank <= 4
      note: the exponent must be 0.5, 2 or 3
  Sqrt:
    require: &four_axes {that: "inputs[0].rank <= 4", note: it works on at most 4 axes}

  Conv:
    require:
      - {that: W.constant, fatal: true, note: its weights must be constant}
      - that: X.rank <= 4 or group == 1 or group == X.shape[1] == Y.shape[1]
        fatal: true
        note: on 5 axes it has one group, or one for each channel
      - that: X.rank > 3 or auto_pad in ["NOTSET", "VALID"]
        fatal: true
        note: on a line its pads must be written out
  ConvTranspose:
    require:
      - {that: W.constant, fatal: true, note: its weights must be constant}
      - {that: auto_pad == "NOTSET", fatal: true, note: its pads must be written out}
      - that: X.rank <= 4 or (group == 1 and max(output_padding) == 0)
        fatal: true
        note: on 5 axes it has one group and no output_padding
      - {that: "all(s in [1, 2, 4, 8] for s in strides)", note: "its strides must be 1, 2, 4 or 8"}
  MaxPool:
    require:
      - {that: X.rank <= 4, fatal: true, note: it works on at most 4 axes}
      - {that: max(dilations) == 1, fatal: true, note: it cannot be dilated}
      - {that: Indices is absent, note: it gives no indices}
      - {that: max(kernel_shape) <= 13, note: its window is at most 13 wide}
  AveragePool:
    define:
      rank: X.rank - 2
      hangs_over: >-
        ceil_mode == 1 and any(
          (Y.shape[2 + i] - 1) * strides[i] + kernel_shape[i] > X.shape[2 + i] + pads[i] + pads[rank + i]
          for i in [0, 1, 2][:rank])
    require:
      - {that: X.rank <= 4, fatal: true, note: it works on at most 4 axes}
      - {that: node.opset < 19 or max(dilations) == 1, fatal: true, note: it cannot be dilated}
      - that: count_include_pad == 1 or (max(pads) == 0 and not hangs_over)
        note: its padding must count

  Resize:
    define:
      keeps_size: X.shape == Y.shape
      whole: Y.shape[-1] % X.shape[-1] == 0 and Y.shape[-2] % X.shape[-2] == 0
    require:
      - {that: mode != "cubic", fatal: true, note: it is not cubic}
      - {that: "X.rank == 4 and X.shape[:2] == Y.shape[:2]", note: it resizes only planes}
      - {that: node.opset < 18 or antialias == 0, note: it has no antialiasing}
      - that: mode == "nearest" or keeps_size or (whole and coordinate_transformation_mode != "align_corners")
        note: a linear one enlarges by a whole factor, without align_corners
        fix: resize by a whole factor, with align_corners = False

  Gemm:
    require: {that: "B.constant or Y.shape[0] == 1", note: a computed matrix takes one row}
  Softmax:
    require:
      - {that: "input.rank == 4 or input.shape[0] == 1 or input.rank == 2", fatal: true, note: a batch needs 2 or 4 axes}
      - {that: "input.shape[axis] > 1", fatal: true, note: its axis needs more than one element}
      - {that: "input.shape[axis] <= 8192", note: its axis holds at most 8192}
  LayerNormalization:
    require:
      that: '"axis" in node.attributes and "epsilon" in node.attributes'
      fatal: true
      note: its axis and epsilon must be written
  ReduceMean:
    require:
      - {that: data.size > reduced.size, note: it must reduce something}
      - &keeps_axes
        that: keepdims == 1 or not any(op in node.consumers for op in ["Gemm", "MatMul", "Conv", "GlobalMaxPool"])
        fatal: true
        note: before a layer it must keep its axes
  ReduceL2:
    require:
      - {that: "len(node.axes) < data.rank", fatal: true, note: it cannot reduce every axis}
      - {that: "data.rank <= 4 or data.shape[0] == 1", note: 5 axes need a batch of 1}
      - *keeps_axes
  LpNormalization:
    require: {that: "input.rank < 4 or node.axes[0] != 2", note: it cannot work along the height}
  CumSum:
    require: {that: exclusive == 0 and x.rank <= 4, note: "it is not exclusive, and has at most 4 axes"}
  Einsum:
    require: {that: 'len(inputs) == 2 and inputs[1].rank == 2', note: it is a product with a matrix}
  GRU:
    require: {that: 'direction != "bidirectional" or X.shape[1] == 1', note: both directions take one sequence}
  LSTM:
    require: {that: "X.shape[1] == 1", note: it takes one sequence}

  DepthToSpace:
    require: {that: "blocksize in [1, 2, 4, 8]", note: "its blocks are 2, 4 or 8 wide"}
  Transpose:
    require:
      - {that: "data.rank != 2 or perm != [0, 1]", fatal: true, note: a matrix must really be transposed}
      - {that: "data.rank <= 4 or perm[0] == 0", note: on more than 4 axes the batch stays first}
  Expand:
    require: {that: "input.rank == output.rank <= 4 and input.shape[0] == output.shape[0]", note: it cannot add to the batch}
  Gather:
    require:
      - {that: indices.constant, note: its indices must be constant}
      - {that: data.rank <= 4 or indices.rank == 0, note: a list of indices needs at most 4 axes}
  Slice:
    require:
      - that: steps is absent or all(s == 1 for s in steps.values)
        note: its steps must be 1
      - {that: data.rank <= 4 or len(node.axes) == 1, fatal: true, note: on 5 axes it cuts one}
  Pad:
    allow:
      - that: >-
          mode in ["edge", "reflect"] and data.rank == 4 and len(node.axes) > 0 and node.axes[0] >= 2
          and min(pads.values) >= 0
        note: it repeats or mirrors the edges of planes
      - that: >-
          mode == "constant" and node.consumers == ["Conv"] and (constant_value is absent or
          constant_value.value == 0) and all(a >= 2 for a in node.axes) and min(pads.values) >= 0
        note: zeros join the Conv that follows
      - {that: "data.shape == output.shape and mode == \"constant\"", note: it pads nothing}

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
    rk3588: {title: "Rockchip RK3588, through RKNN-Toolkit2"}
    rk3576: {title: "Rockchip RK3576, through RKNN-Toolkit2"}
    rk3568:
      title: Rockchip RK3568, through RKNN-Toolkit2
      operators:
        Softmax, InstanceNormalization, ReduceL2, LpNormalization, CumSum, Einsum, GRU: unlisted
        MatMul:
          require: {that: A.rank == 2 and B.constant, note: more axes need a Transpose on the host}
        Transpose:
          require:
            that: data.rank == 4 and all(size % 8 == 0 for size in data.shape[1:])
            note: it moves only images whose sizes are multiples of 8
    rk3566: {like: rk3568, title: "Rockchip RK3566, through RKNN-Toolkit2"}
  precision:
    float16:
    int8:
      quantization: {activations: minmax}
      operators:
        Sqrt, Pow, ReduceL2, LpNormalization, GRU: unlisted
        Div:
          require: {that: B.constant and not A.constant, note: the divisor must be constant}
