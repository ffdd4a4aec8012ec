tenon_target: 1
name: webgpu
title: ONNX Runtime Web on WebGPU, with fallback to WebAssembly node by node
source: >-
  Operators and opsets are from js/web/docs/webgpu-operators.md of microsoft/onnxruntime, as shipped
  in onnxruntime-web 1.31.1. Types and faults were measured with that release on a software adapter.
evidence: {tool: onnxruntime-web, version: 1.31.1}
notes:
  - >-
    Two sets of kernels share the name webgpu. A node counts as accelerated if both place it on the
    GPU. Run models with the native set, `onnxruntime-web/webgpu`.

opsets: 7-21 # at 22 to 26 Conv and the pools fall to the CPU, and 27 does not load
fallback: node
always_write: [kernel_shape] # the JavaScript kernels fail on a Conv without it
types: [float32, float16]

every_node:
  warn:
    when: outputs[0].dtype == "float16"
    note: >-
      float16 needs an adapter with the shader-f16 feature; without it the native kernels fail and
      the JavaScript kernels return zeros

operators:
  Abs, Neg:
    uncertain:
      when: X.dtype == "int32"
      note: &javascript_only only the JavaScript kernels place this type on the GPU

  Acos, Acosh, Asin, Asinh, Atan, Atanh, Ceil, Cosh, Elu, Erf, Exp, Floor, HardSigmoid: supported
  LeakyRelu, Log, Reciprocal, Relu, Sigmoid, Sinh, Sqrt, Tan, Tanh, ThresholdedRelu: supported
  ConvTranspose, GlobalAveragePool, GlobalMaxPool, MatMul, Softmax: supported
  LayerNormalization, HardSwish, Gelu: supported

  BatchNormalization:
    require:
      that: outputs[1] is absent and (node.opset < 14 or training_mode == 0)
      fatal: true
      note: the run fails in training mode

  Cos, Sin:
    warn: WebGPU allows low precision here; expect an error of about 1e-3

  Add, Sub, Mul, Div, Equal, Greater, GreaterOrEqual, Less, LessOrEqual:
    types: &with_integers [float32, float16, int32, uint32]
  CumSum, Gather, GatherND, ScatterND, Squeeze, Tile, Transpose, Unsqueeze:
    types: *with_integers
  Reshape, Shape:
    types: *with_integers
    note: It is placed on the provider, but has no GPU kernel.

  Concat, Pow:
    types: [float32, float16, int32]

  Expand, Where:
    types: &with_bool [float32, float16, int32, uint32, bool]

  Cast:
    types: *with_bool
    require:
      - that: output.dtype in ["float32", "float16", "int32", "uint32", "bool", "int64"]
        fix: cast to a type that shaders have
    uncertain:
      when: output.dtype == "int64"
      note: only the native kernels keep a Cast to int64 on the GPU
      avoid: true

  Not:
    types: [bool]

  ArgMax, ArgMin, Split:
    types: [float32]
    uncertain:
      when: inputs[0].dtype in ["float16", "int32", "uint32"]
      note: &native_only only the native kernels place this type on the GPU

  Einsum, GatherElements:
    types: [float32]
    uncertain: {when: 'inputs[0].dtype == "float16"', note: *native_only}

  Flatten, Gemm, Pad:
    uncertain: &integers_if_native
      when: inputs[0].dtype in ["int32", "uint32"]
      note: *native_only
  Clip:
    opsets: 11-21
    uncertain: *integers_if_native
  ReduceL1, ReduceL2, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin, ReduceProd, ReduceSum:
    uncertain: *integers_if_native
  ReduceLogSum, ReduceSumSquare:
    require:
      that: node.opset < 18 or noop_with_empty_axes == 0
      fatal: true
      note: over no axes the result is wrong
    uncertain: *integers_if_native

  Slice:
    uncertain: &integers_if_javascript
      when: inputs[0].dtype in ["int32", "uint32"]
      note: *javascript_only
  DepthToSpace:
    opsets: 11-21
    uncertain: *integers_if_javascript

  Conv:
    require:
      - that: X.rank <= 4
        note: no 3-D convolution
        fix: use 2-D convolutions
        uncertain: the table rules out 3-D convolution, though a small one ran correctly

  AveragePool:
    warn: &ceil_mode
      when: ceil_mode == 1
      note: the JavaScript kernels fail on ceil_mode = 1
      avoid: true

  MaxPool:
    require:
      that: node.opset < 8 or (Indices is absent and storage_order == 0)
      fatal: true
      note: with Indices or a storage_order the run fails
    warn: *ceil_mode

  InstanceNormalization:
    require:
      that: abs(epsilon / 0.00001 - 1) < 0.001
      fatal: true
      note: nodes of one size share the first one's epsilon, so only the default is safe
    warn: the JavaScript kernels can give wrong values here, with no error; use the native ones

  Resize:
    require:
      - that: >-
          coordinate_transformation_mode != "align_corners"
          or (Y.shape[-1] >= X.shape[-1] and Y.shape[-2] >= X.shape[-2])
        note: align_corners cannot shrink
        fix: resize with align_corners = False
        uncertain: the table rules this out, though a small case ran correctly
      - {that: node.opset < 18 or antialias == 0, fatal: true, note: with antialias the run fails}
    uncertain: *integers_if_native

  GridSample:
    opsets: 16-19

  DFT:
    uncertain: &types_untried its types are not published, and were not measured
  If:
    types: any
    uncertain: *types_untried
  Range:
    types: [float32, int32]
    uncertain: *types_untried
  DequantizeLinear:
    types: [int8, uint8, int32]
    uncertain: *types_untried

  ":SimplifiedLayerNormalization":
    note: ONNX Runtime's own operator, in the default domain.
    uncertain: *types_untried

  com.microsoft:BiasAdd, com.microsoft:BiasSplitGelu, com.microsoft:FastGelu: supported
  com.microsoft:Gelu, com.microsoft:QuickGelu, com.microsoft:RotaryEmbedding: supported
  com.microsoft:MatMulNBits:
    require: {that: "inputs[4] is absent", fatal: true, note: with g_idx the run fails}
  com.microsoft:SkipLayerNormalization, com.microsoft:SkipSimplifiedLayerNormalization:
    require:
      that: outputs[1] is absent and outputs[2] is absent
      fatal: true
      note: it gives no statistics
  com.microsoft:GroupQueryAttention:
    require:
      - that: (softcap is absent or softcap == 0) and smooth_softmax != 1 and inputs[9] is absent
        fatal: true
        note: with softcap, smooth_softmax or position_ids the result is wrong
      - that: >-
          causal == 1 and qk_output == 0 and inputs[12] is absent and inputs[13] is absent
          and sliding_window_cache == 0 and inputs[14] is absent and inputs[16] is absent
        fatal: true
        note: it is causal, with a plain cache, and has no norms, query_seqlens or output of scores
  com.microsoft:GatherBlockQuantized:
    types: any
    uncertain: *types_untried

  com.microsoft:FusedConv:
    require:
      - that: inputs[3] is absent
        fatal: true
        note: the input Z is ignored
  com.microsoft:Attention:
    require:
      - {that: do_rotary == 0, fatal: true, note: it has no rotary embedding}
      - that: inputs[3] is absent and inputs[4] is absent
        note: &no_mask masks and past state are not implemented
      - {that: "outputs[1] is absent", note: *no_mask}
  com.microsoft:MultiHeadAttention:
    require:
      - that: outputs[1] is absent or inputs[6] is present
        fatal: true
        note: without a past, its present state is wrong
      - that: inputs[4] is absent and inputs[6] is absent and inputs[7] is absent
        note: *no_mask

  And, GRU, Identity, LpNormalization, LSTM, Max, Min, Mish, PRelu, ScatterElements, Softplus:
    level: unlisted
    uncertain: &native_has_it the table lacks it, but the native kernels place it on the GPU
  TopK, Trilu:
    level: unlisted
    uncertain: *native_has_it
