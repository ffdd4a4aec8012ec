tenon_target: 1
name: opencv
title: OpenCV's DNN module, on the CPU
source: Observed by loading models, and comparing their results with ONNX Runtime's.
evidence: {tool: opencv-python-headless, version: 5.1.0}

opsets: 9-23
runs_on: host
fallback: none
folds_constants: true
types: [float32, float16]

operators:
  Abs, Acos, Acosh, Asin, Asinh, Atan, Atanh, Ceil, Celu, Clip, Cos, Cosh, Elu, Erf, Exp: supported
  Floor, Gelu, HardSwish, LeakyRelu, Log, Mish, Neg, PRelu, Reciprocal, Relu, Round, Selu: supported
  Shrink, Sigmoid, Sign, Sin, Sinh, Softplus, Softsign, Sqrt, Tan, Tanh, ThresholdedRelu: supported
  Softmax, LogSoftmax, Hardmax, ArgMax, ArgMin, TopK, CumSum, Einsum, Gemm, MatMul: supported
  Conv, AveragePool, MaxPool, LpPool, GlobalAveragePool, GlobalMaxPool: supported
  ConvTranspose:
    require:
      that: auto_pad in ["NOTSET", "VALID"] or min(kernel_shape) >= max(strides)
      note: with SAME padding, a kernel shorter than its stride gives another size
  BatchNormalization, GroupNormalization, InstanceNormalization, LayerNormalization: supported
  LpNormalization, LRN, DepthToSpace, SpaceToDepth, GridSample, GRU, LSTM, RNN, Dropout: supported
  ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin: supported
  ReduceProd, ReduceSum, ReduceSumSquare: supported

  Add, Sub, Mul, Div, Pow, Mod, Max, Min, Mean, Sum, Equal, Greater, GreaterOrEqual, Less:
    types: &numbers [float32, float16, int32, int64]
  LessOrEqual, Concat, Split, Slice, Gather, GatherElements, Pad, Expand, Tile, Transpose, Where:
    types: *numbers
  Identity, Reshape, Flatten, Squeeze, Unsqueeze, Shape, ConstantOfShape:
    types: *numbers
  Cast, And, Or, Not, Xor: {types: any}

  QuantizeLinear, DequantizeLinear:
    level: rejected
    fix: start from the float model; OpenCV fails on some quantized ones, and changes the results of others
  HardSigmoid:
    require:
      that: '"Mul" not in node.consumers or "beta" not in node.attributes or beta != 0.5 or abs(6 * alpha - 1) > 0.001'
      note: before a Mul it is mistaken for a HardSwish, and the result is wrong
  Trilu:
    require:
      that: upper == 0 or input.shape[-2] <= input.shape[-1]
      note: the upper part of a tall matrix is wrong
  Resize:
    define:
      coordinates: coordinate_transformation_mode
      smooths: node.opset >= 18 and antialias == 1
    require:
      - &planes {that: "X.rank == 4 and X.shape[:2] == Y.shape[:2]", note: it resizes only planes}
      - that: coordinates != "align_corners" or not smooths
        note: with antialiasing and align_corners the result is wrong
      - that: coordinates != "align_corners" or mode != "nearest" or nearest_mode not in ["floor", "ceil"]
        note: at aligned corners it may pick another neighbour

patterns:
  hard_swish:
    steps:
      - gate = HardSigmoid(x)
      - _ = Mul(x, gate)

variants:
  version:
    "5":
    "4":
      evidence: {tool: opencv-python-headless, version: 4.14.0}
      always_write: [mode, coordinate_transformation_mode] # a Resize does not load without them
      operators:
        And, Or, Xor, Where, GridSample, GRU, RNN, Hardmax, LpNormalization, LpPool, Trilu: unlisted
        Cast:
          require: {that: 'output.dtype in ["float32", "float16"]', note: it has only floats}
        Add, Sub, Mul, Div, Pow, Mod, Max, Min, Mean, Sum, Equal, Greater, GreaterOrEqual, Less, LessOrEqual:
          require:
            that: all(t.rank != 1 or t.size == 1 or (t.literal and outputs[0].rank > 1) for t in inputs)
            note: a computed list is taken for a column
        LogSoftmax, Tile, Squeeze, TopK, Einsum:
          require: &two_axes {that: "inputs[0].rank >= 2", note: it needs at least 2 axes}
        ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum, ReduceSumSquare:
          require:
            - *two_axes
            - that: reduced.size > 1 or (data.rank == 2 and len(node.axes) == 1) or (len(node.axes) == data.rank > 2)
              note: if only axes of size 1 are left, the result may be wrong
            - that: data.size > reduced.size and (data.rank <= 4 or len(node.axes) <= 2)
              note: it must reduce something, and at most two of 5 axes
        Reshape:
          types: *numbers
          require: {that: reshaped.rank > 0, note: it cannot make a scalar}
        PRelu:
          require: {that: "slope.size == 1 or slope.size == X.shape[1]", note: it has one slope for each channel}
        MatMul:
          require: {that: A.rank >= 2 and B.rank >= 2, note: it needs at least 2 axes}
        Concat:
          require:
            that: >-
              not any(t.constant for t in inputs) or (node.axes[0] >= 2 and concat_result.shape[1] > 1)
              or (concat_result.rank == 3 and inputs[0].constant)
            note: a constant part may be misplaced
        Expand:
          require: {that: "input.shape[-1] > 1", note: it may fail on a last axis of size 1}
        Slice:
          require:
            that: steps is absent or all(s > 0 for s in steps.values)
            note: it cannot step backwards
        Pad:
          require:
            - {that: pads.literal and min(pads.values) >= 0, note: "its pads must be stored, and not negative"}
          allow:
            - mode == "constant"
            - that: >-
                mode in ["edge", "reflect"] and data.rank == 4 and all(a >= 2 for a in node.axes)
                and max(pads.values) < min(data.shape[2:])
              note: it repeats or mirrors only the edges of planes
        Conv:
          require:
            - &stored {that: W.constant, note: its weights must be constant}
            - &not_lower {that: auto_pad != "SAME_LOWER", note: SAME_LOWER gives a wrong result}
            - &even_line
              that: X.rank > 3 or (pads[0] == pads[1] and auto_pad in ["NOTSET", "VALID"])
              note: a line must be padded alike at both ends
            - that: group == 1 or max(dilations) == 1 or max(pads) != 1
              note: a dilated one with groups and pads of 1 gives a wrong result
        ConvTranspose:
          require:
            - *stored
            - {that: X.rank == 4, note: it works only on planes}
            - &no_dilation {that: max(dilations) == 1, note: it cannot be dilated}
            - that: pads[:2] == pads[2:] and auto_pad in ["NOTSET", "VALID"]
              note: it must be padded alike at both ends
        MaxPool:
          require:
            - *no_dilation
            - *not_lower
            - *even_line
            - &plain_ceiling
              that: ceil_mode == 0 or (auto_pad == "NOTSET" and max(kernel_shape) <= min(X.shape[2:]))
              note: ceil_mode needs written pads, and a window that fits
            - {that: Indices is absent, note: its indices are not ONNX's}
        AveragePool:
          require:
            - {that: node.opset < 19 or max(dilations) == 1, note: it cannot be dilated}
            - *not_lower
            - *even_line
            - {that: count_include_pad == 0 or max(pads) == 0, note: it does not count its padding}
            - *plain_ceiling
        GlobalAveragePool, GlobalMaxPool:
          require: {that: X.rank <= 4, note: it works on at most 4 axes}
        Resize:
          define:
            coordinates: coordinate_transformation_mode
            smooths: node.opset >= 18 and antialias == 1
            whole: Y.shape[2] % X.shape[2] == 0 and Y.shape[3] % X.shape[3] == 0
            exact: >-
              sizes is present or (scales.values[2] * X.shape[2] == Y.shape[2]
              and scales.values[3] * X.shape[3] == Y.shape[3])
          require:
            - *planes
            - {that: not smooths and mode != "cubic", note: it is neither cubic nor antialiased}
            - {that: '"mode" in node.attributes', note: its mode must be written}
            - {that: exact, note: its scales must give whole sizes}
          allow:
            - that: mode == "linear" and "coordinate_transformation_mode" in node.attributes and coordinates != "half_pixel"
            - that: mode == "linear" and "coordinate_transformation_mode" in node.attributes and whole
            - that: mode == "nearest" and coordinates == "asymmetric" and nearest_mode == "floor"
            - that: >-
                mode == "nearest" and whole and coordinates in ["half_pixel", "pytorch_half_pixel"]
                and nearest_mode in ["round_prefer_floor", "round_prefer_ceil"]
