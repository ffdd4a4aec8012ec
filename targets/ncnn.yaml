tenon_target: 1
name: ncnn
title: Tencent's ncnn on the CPU, after its converter pnnx
source: >-
  Observed by converting and running models, with the batch axis left off each input as ncnn's
  examples do, and comparing their results with ONNX Runtime's.
evidence: {tool: pnnx and ncnn, version: "20261020"}

opsets: 11-23
default_opset: 17 # pnnx misreads the reductions of later ones
runs_on: host
fallback: none
folds_constants: true
types: [float32]
fixed_shapes: true
always_write: [mode] # pnnx does not know its default

# ncnn has no batch axis. pnnx drops it where a layer shows which it is. In a model with no such
# layer it counts the axis that the application has left off, until a Reshape restores it.
define:
  knows_batch: >-
    any(op in node.graph_ops for op in ["Conv", "ConvTranspose", "MaxPool", "AveragePool",
    "GlobalAveragePool", "GlobalMaxPool", "BatchNormalization", "InstanceNormalization"])
  counts_axes: knows_batch or inputs[0].rank <= 2 or (inputs[0].shape[0] > 1 and inputs[0].rank <= 4)

model:
  fixed_shapes: true
  require:
    - {that: all(t.rank > 0 for t in inputs), note: an input cannot be a scalar}
    - {that: all(all(x != y for x in inputs) for y in outputs), note: an output cannot be an input}

every_node:
  require:
    - that: all(t.rank <= 4 or (t.rank == 5 and (t.shape[0] == 1 or knows_batch)) for t in outputs)
      note: a tensor has at most 4 axes beside the batch

operators:
  Abs, Acos, Acosh, Asin, Asinh, Atan, Atanh, Ceil, Celu, Clip, Cos, Cosh, Elu, Erf, Exp: supported
  Floor, Gelu, HardSigmoid, HardSwish, LeakyRelu, Log, Mish, Neg, Reciprocal, Relu, Round: supported
  Sigmoid, Sign, Sin, Sinh, Softplus, Sqrt, Tan, Tanh, Flatten, Squeeze, Unsqueeze: supported

  Selu:
    require: {that: "len(node.attributes) == 0", note: it has only its usual constants}
  Identity:
    require: {that: not (node.first and node.last), note: a model must compute something}
  Reshape:
    require:
      - {that: "data.rank <= 4 or data.shape[0] == 1 or knows_batch", note: 5 axes need a batch of 1}
      - {that: not (node.first and node.last) or data.shape != reshaped.shape, note: a model must compute something}
      - {that: reshaped.rank <= 4 or knows_batch, note: &unknown_batch "with no layer that shows the batch axis, its axes are miscounted"}
  Add, Sub, Mul, Div, Pow, Max, Min:
    require:
      - {that: len(inputs) == 2, note: it takes two operands}
      - that: >-
          knows_batch or outputs[0].rank <= 2 or (outputs[0].shape[0] > 1 and outputs[0].rank <= 4)
          or any(t.constant and t.size == 1 for t in inputs)
          or (inputs[0].rank == inputs[1].rank and not any(t.constant for t in inputs)
          and "Reshape" not in node.producers and (outputs[0].rank <= 4 or "Unsqueeze" not in node.producers))
        note: *unknown_batch
      - that: node.op != "Div" or "Add" not in node.producers or "Abs" not in node.graph_ops
        note: pnnx may turn it into a Softsign, which ncnn lacks

  Softmax, LogSoftmax, Split:
    require: &counts_axes {that: counts_axes, note: *unknown_batch}
  Concat:
    require:
      - *counts_axes
      - &no_single_constant
        that: not any(t.constant and t.size == 1 for t in inputs)
        note: pnnx takes a constant of one element for a formula
  ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum, ReduceL1, ReduceL2, ReduceLogSumExp:
    require:
      - *counts_axes
      - {that: data.rank <= 4, note: it works on at most 4 axes}
      - {that: len(node.axes) == 1 or knows_batch, note: it reduces one axis}
      - that: reduced.rank != 1 or reduced.size == 1 or node.last or knows_batch
        note: a list that it leaves is broadcast as a column
      - that: node.opset < 18 or node.op not in ["ReduceMax", "ReduceMin"]
        note: from opset 18 on, pnnx does not know it
      - that: >-
          node.op == "ReduceProd" or len(inputs) == 1 or len(node.axes) > 1
          or (data.rank == 2 and data.shape[0] == 1)
        note: with a single axis given as an input, it reduces nothing
  Transpose:
    require:
      - {that: "counts_axes or (data.rank <= 4 and perm[0] == 0 and node.first)", note: *unknown_batch}
      - {that: "perm != [0, 1, 2, 3, 4, 5][:data.rank]", note: it must move an axis}
  Slice:
    require:
      - *counts_axes
      - that: not knows_batch or data.rank != 2 or data.shape[0] == output.shape[0]
        note: pnnx takes the first of two axes for the batch, which cannot be cut
      - {that: not (node.first and node.last) or data.shape != output.shape, note: a model must compute something}
      - {that: "steps is absent or all(s == 1 for s in steps.values)", note: its steps must be 1}
  Gather:
    require:
      - *counts_axes
      - {that: indices.constant and indices.rank == 0, note: it takes one constant index}
  Expand:
    require:
      - *counts_axes
      - {that: input.rank == output.rank, note: it adds no axes}
  Pad:
    require:
      - {that: mode != "wrap" and min(pads.values) >= 0, note: it neither wraps nor cuts}
      - that: data.shape[0] == output.shape[0] == 1 and 3 <= data.rank <= 5 and len(node.axes) > 0
        note: it pads an image, and not its batch
      - that: node.axes[0] >= 2 or data.rank == 4
        note: it pads only the axes after the channels
      - &has_mode {that: '"mode" in node.attributes', note: its mode must be written}

  BatchNormalization, InstanceNormalization, GlobalAveragePool, GlobalMaxPool, LRN, GridSample:
    require: &single {that: "inputs[0].shape[0] == 1", note: the batch must be 1}
  PRelu:
    require:
      - *single
      - {that: "slope.size == 1 or (slope.size == X.shape[1] and slope.rank == X.rank - 1 and slope.shape[0] == slope.size)", note: it has one slope for each channel}
  DepthToSpace:
    require: [*single, {that: mode == "CRD", note: only the mode CRD is taken}]
  LayerNormalization:
    require:
      - {that: B is present and Scale.constant, note: it needs a constant scale and bias}
      - {that: "node.axes[0] >= min(2, X.rank - 1)", note: over the channels and more the result is wrong}

  Conv:
    require:
      - *single
      - {that: auto_pad != "SAME_LOWER", note: SAME_LOWER is not taken}
      - that: auto_pad != "SAME_UPPER" or min(W.shape[2:]) >= max(strides) or max(W.shape[2:]) == 1
        note: automatic padding needs a kernel as long as the stride
      - &stored {that: W.constant, note: its weights must be constant}
  ConvTranspose:
    require:
      - *single
      - *stored
      - &even
        that: auto_pad == "NOTSET" and pads[:X.rank - 2] == pads[X.rank - 2:]
        note: its pads must be written out, and alike at both ends
  MaxPool:
    require:
      - *single
      - {that: max(dilations) == 1 and Indices is absent, note: it has no dilation and no indices}
      - {that: "pads[:X.rank - 2] == pads[X.rank - 2:]", note: its pads must be alike at both ends}
  AveragePool:
    require:
      - *single
      - {that: node.opset < 19 or max(dilations) == 1, note: it cannot be dilated}
      - {that: "pads[:X.rank - 2] == pads[X.rank - 2:]", note: its pads must be alike at both ends}
      - {that: auto_pad == "NOTSET" or max(pads) == 0 or count_include_pad == 1, note: automatic padding always counts}
      - that: >-
          ceil_mode == 0 or count_include_pad == 0 or (max(pads) == 0 and all(
            (X.shape[2 + i] - kernel_shape[i]) % strides[i] == 0 for i in [0, 1, 2][:X.rank - 2]))
        note: with ceil_mode it miscounts its padding

  Resize:
    define:
      coordinates: coordinate_transformation_mode
    require:
      - *single
      - *has_mode
      - {that: "X.rank == 4 and X.shape[:2] == Y.shape[:2] and X.shape != Y.shape", note: it resizes only planes}
      - {that: node.opset < 18 or antialias == 0, note: it has no antialiasing}
      - that: >-
          sizes is present or (scales.values[2] * X.shape[2] == Y.shape[2]
          and scales.values[3] * X.shape[3] == Y.shape[3])
        note: its scales must give whole sizes
    allow:
      - mode == "nearest" and coordinates == "asymmetric" and nearest_mode == "floor"
      - mode == "linear" and coordinates != "asymmetric"
      - mode == "cubic" and coordinates != "asymmetric" and cubic_coeff_a == -0.75

  MatMul:
    require:
      - {that: "A.rank <= 4 and A.rank >= 2 and B.rank >= 2", note: it works on 2 to 4 axes}
      - *no_single_constant
  Gemm:
    require:
      - that: transA == 0 and alpha == 1 and beta == 1 and B.constant and (C is absent or C.rank == 1)
        note: it is a plain layer, with constant weights and a list of biases
      - {that: '"transB" in node.attributes or A.shape[0] > 1', note: for one row transB must be written}
