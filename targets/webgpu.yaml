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
  BatchNormalization, ConvTranspose, GlobalAveragePool, GlobalMaxPool, MatMul, Softmax: supported
  LayerNormalization, HardSwish, Gelu: supported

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

  Clip, Flatten, Gemm, Pad:
    uncertain: &integers_if_native
      when: inputs[0].dtype in ["int32", "uint32"]
      note: *native_only
  ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin:
    uncertain: *integers_if_native
  ReduceProd, ReduceSum, ReduceSumSquare:
    uncertain: *integers_if_native

  DepthToSpace, Slice:
    uncertain:
      when: inputs[0].dtype in ["int32", "uint32"]
      note: *javascript_only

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
    warn:
      - *ceil_mode
      - when: Indices is present
        note: a MaxPool with the Indices output is placed on the GPU, where the run fails

  InstanceNormalization:
    warn: the JavaScript kernels can give wrong values here, with no error; use the native ones

  Resize:
    require:
      - that: >-
          coordinate_transformation_mode != "align_corners"
          or (Y.shape[-1] >= X.shape[-1] and Y.shape[-2] >= X.shape[-2])
        note: align_corners cannot shrink
        fix: resize with align_corners = False
        uncertain: the table rules this out, though a small case ran correctly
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
  com.microsoft:Gelu, com.microsoft:GroupQueryAttention: supported
  com.microsoft:MatMulNBits, com.microsoft:QuickGelu, com.microsoft:RotaryEmbedding: supported
  com.microsoft:SkipLayerNormalization, com.microsoft:SkipSimplifiedLayerNormalization: supported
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
      - that: inputs[3] is absent and inputs[4] is absent
        note: &no_mask masks and past state are not implemented
  com.microsoft:MultiHeadAttention:
    require:
      - that: inputs[4] is absent and inputs[6] is absent and inputs[7] is absent
        note: *no_mask

  And, GRU, Identity, LpNormalization, LSTM, Max, Min, Mish, PRelu, ScatterElements, Softplus:
    level: unlisted
    uncertain: &native_has_it the table lacks it, but the native kernels place it on the GPU
  TopK, Trilu:
    level: unlisted
    uncertain: *native_has_it
