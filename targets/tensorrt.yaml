tenon_target: 1
name: tensorrt
title: NVIDIA TensorRT 10.15, through its ONNX parser
source: docs/operators.md of github.com/onnx/onnx-tensorrt, for TensorRT 10.15.
evidence: documents
notes:
  - TensorRT computes float64 in float32, and takes uint8 only at a model's ends.

opsets: 9-24
fallback: none
folds_constants: true
types: [float32, float16, bfloat16]
unlisted_fix: replace it in the model, or give TensorRT a plugin for it

operators:
  Acos, Acosh, Asin, Asinh, Atan, Atanh, Ceil, Celu, Clip, Cos, Cosh, Elu, Erf, Exp, Floor: supported
  HardSigmoid, HardSwish, IsInf, LeakyRelu, Log, PRelu, Reciprocal, Round, Selu, Sigmoid: supported
  Sin, Sinh, Softplus, Softsign, Sqrt, Tan, Tanh, ThresholdedRelu, Softmax, LogSoftmax: supported
  Conv, ConvTranspose, Gemm, MatMul, Einsum, GlobalAveragePool, GlobalLpPool, GlobalMaxPool: supported
  BatchNormalization, GroupNormalization, InstanceNormalization, RMSNormalization, LRN: supported
  LpNormalization, MeanVarianceNormalization, RandomNormal, RandomNormalLike, Scan: supported
  RandomUniform, RandomUniformLike, Upsample: supported
  Mish, NonMaxSuppression, NonZero, RoiAlign: {types: [float32, float16]}
  And, Or, Not, Xor: {types: [bool]}

  Abs, Add, Sub, Mul, Div, Mod, Pow, Neg, Sign, Relu, Gelu, Shrink, Max, Min, Mean, Sum, IsNaN:
    types: &numbers [float32, float16, bfloat16, int32, int64]
  Equal, Greater, GreaterOrEqual, Less, LessOrEqual, ArgMax, ArgMin, Pad, Range, ScatterElements:
    types: *numbers
  DepthToSpace, SpaceToDepth:
    types: *numbers
  Identity, Reshape, Flatten, Transpose, Concat, Split, Slice, Expand, Tile, Trilu, Where, Shape:
    types: &movable [float32, float16, bfloat16, int32, int64, bool]
  Size, Gather, GatherElements, GatherND, ReverseSequence, ConstantOfShape, If, Loop:
    types: *movable
  Cast, CastLike:
    types: [float32, float16, bfloat16, int32, int64, uint8, bool]

  Squeeze, Unsqueeze:
    types: *movable
    require: &stored_axes {that: "len(inputs) < 2 or inputs[1].constant", note: its axes must be constant}
  ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum, ReduceSumSquare:
    types: *numbers
    require: *stored_axes
  CumSum:
    require: *stored_axes
  OneHot:
    types: *movable
    require: {that: depth.constant, note: its depth must be constant}
  ScatterND:
    types: *numbers
    require: {that: node.opset < 16 or reduction == "none", note: it has no reduction}
  TopK:
    types: *numbers
    require: {that: "sorted == 1 and Values.shape[axis] < 3840", note: "it sorts, and takes fewer than 3840"}
  Hardmax:
    require: {that: "input.shape[axis] > 0", note: the size of its axis must be fixed}
  Dropout:
    require: {that: training_mode is absent or training_mode.value == 0, note: it cannot train}

  AveragePool:
    require:
      - &planes {that: "X.rank in [4, 5]", note: it pools 2 or 3 axes}
      - {that: node.opset < 19 or max(dilations) == 1, note: it cannot be dilated}
  MaxPool:
    require:
      - *planes
      - {that: max(dilations) == 1 and Indices is absent, note: it has no dilation and no indices}
  LpPool:
    require: {that: node.opset < 18 or max(dilations) == 1, note: it cannot be dilated}
  GridSample:
    types: [float32, float16]
    require: {that: X.rank == 4, note: it samples planes}
  Resize:
    require:
      - {that: mode != "cubic", note: it is not cubic}
      - that: coordinate_transformation_mode not in ["tf_crop_and_resize", "half_pixel_symmetric"]
      - that: node.opset < 18 or (antialias == 0 and keep_aspect_ratio_policy == "stretch")
        note: it only stretches, without antialiasing
  LayerNormalization:
    require: {that: Mean is absent and InvStdDev is absent, note: it gives no statistics}
  GRU, RNN:
    uncertain: &both_ways {when: activations is present, note: both directions must have the same activations}
  LSTM:
    require: {that: input_forget == 0 and (node.opset < 14 or layout == 0), note: it has the usual gates and layout}
    uncertain: *both_ways
  Attention:
    require:
      - that: Q.rank == 4 and (attn_mask is absent or attn_mask.rank == 4)
        note: its operands have 4 axes
      - {that: len(inputs) <= 4 and len(outputs) == 1 and softcap == 0, note: it has no cache and no softcap}
  RotaryEmbedding: supported
  QuantizeLinear, DequantizeLinear:
    types: any
    require:
      that: len(inputs) < 3 or all(zero == 0 for zero in inputs[2].values)
      note: the zero point must be 0
