tenon_target: 1
name: coreml
title: Apple's Core ML, through ONNX Runtime's provider in its MLProgram format
source: >-
  tools/ci_build/github/apple/coreml_supported_mlprogram_ops.md of github.com/microsoft/onnxruntime,
  at revision 04f568d.
evidence: documents
notes:
  - Core ML itself chooses among the CPU, the GPU and the Neural Engine.

opsets: 7-23
fallback: node
folds_constants: true
types: [float32, float16]

every_node:
  require: {that: all(t.rank <= 5 for t in inputs) and all(t.rank <= 5 for t in outputs), note: a tensor has at most 5 axes}

operators:
  Add, Sub, Mul, Div, Max, Ceil, Clip, Cos, Elu, Erf, Exp, Gelu, HardSigmoid, LeakyRelu: supported
  PRelu, Relu, Round, Sigmoid, Sin, Softplus, Sqrt, Tanh, Softmax, ArgMax, MatMul, Range: supported
  ReduceMax, ReduceMean, ReduceSum, GroupNormalization, InstanceNormalization, Cast: supported
  LayerNormalization, Identity, Reshape, Squeeze, Unsqueeze, Transpose, Concat, Tile, Shape: supported
  com.microsoft:QuickGelu, com.microsoft:FusedConv: supported

  Pow: {types: [float32]}
  Reciprocal:
    warn: {note: Core ML adds 1e-4 to the divisor, when: true, avoid: true}
  Conv:
    require:
      - {that: X.rank <= 4, note: it works on lines and planes}
      - {that: B is absent or B.constant, note: its bias must be constant}
  ConvTranspose:
    require:
      - {that: W.constant and (B is absent or B.constant), note: its weights must be constant}
      - that: auto_pad in ["NOTSET", "VALID"] and output_shape is absent and max(output_padding) == 0
        note: its pads must be written out, with no output_padding
  AveragePool, MaxPool, GlobalAveragePool, GlobalMaxPool:
    require: &planes {that: X.rank == 4, note: it works on planes}
  Gemm:
    require: {that: B.constant and transA == 0 and alpha == 1 and beta == 1, note: it is a plain layer with constant weights}
  DepthToSpace:
    require: {that: mode == "DCR" or input.size > 0, note: the mode CRD needs fixed sizes}
  GatherND:
    require: {that: node.opset < 12 or batch_dims == 0, note: it has no batch axes}
  GridSample:
    require:
      - *planes
      - that: mode in ["linear", "bilinear"] and (padding_mode != "reflection" or align_corners == 1)
        note: it is linear, and reflects only with align_corners
  Resize:
    require:
      - {that: "X.rank == 4 and X.shape[:2] == Y.shape[:2]", note: it resizes planes}
      - {that: mode != "cubic", note: it is not cubic}
    uncertain: the list does not say which combinations of settings are taken
  Slice, Split:
    require: {that: "all(t.constant for t in inputs[1:])", note: its bounds must be constant}
