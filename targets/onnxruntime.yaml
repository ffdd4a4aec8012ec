# Written by scripts/write_onnxruntime_target.py.
tenon_target: 1
name: onnxruntime
title: A release of ONNX Runtime, on the CPU
source: The kernels that each release's wheel registers, and the versions that it loads.
runs_on: host
define: {rounds_up_rightly: false}
fallback: none
unlisted_fix: use a newer release, or replace the operator in the model
operators:
  AveragePool, MaxPool:
    types: [float32, float16]
    require:
      that: >-
        ceil_mode == 0 or rounds_up_rightly or (max(pads) == 0 and max(strides) <= min(kernel_shape)
        and "count_include_pad" not in node.attributes)
      note: with ceil_mode it may add a window, or count what lies beyond the padding
  Shrink, Sign: {types: [float32, float16, float64, bfloat16, int8, int16, int32, int64, uint8, uint16, uint32, uint64]}
  Range: {types: [float32, float16, float64, int16, int32, int64]}
  Equal: {types: [float32, float16, float64, int32, int64, bool]}
  SplitToSequence: {types: [float32, float16, float64, int32, int64, string]}
  MatMul, Max, Min: {types: [float32, float16, float64, int32, int64, uint32, uint64]}
  EyeLike: {types: [float32, float16, float64, int32, int64, uint64]}
  Where: {types: [float32, float16, float64, int32, int64, uint8, string]}
  Add, CumSum, Div, Einsum, Greater, GreaterOrEqual, Less, LessOrEqual, Mul, Pow, ReduceLogSumExp, ReduceSum, ReduceSumSquare, Sub, TopK: {types: [float32, float16, float64, int32, int64]}
  ArgMin, ReduceMean: {types: [float32, float16, float64, int32]}
  Trilu: {types: [float32, float16, float64, int64]}
  Expand, Size, Tile: {types: [float32, float16, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64, bool, string]}
  Abs, Mod: {types: [float32, float16, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64]}
  Pad: {types: [float32, float16, float64, int8, int32, int64, uint8, uint32, uint64, bool]}
  Clip: {types: [float32, float16, float64, int8, int32, int64, uint8, uint32, uint64]}
  ReduceMax, ReduceMin: {types: [float32, float16, float64, int8, int32, int64, uint8]}
  Neg: {types: [float32, float16, float64, int8, int32, int64]}
  ArgMax: {types: [float32, float16, float64, int8, int32, uint8]}
  Relu: {types: [float32, float16, float64, int8, int32]}
  Unique: {types: [float32, float16, float64, int8, int64, string]}
  BatchNormalization, Ceil, DFT, DepthToSpace, Dropout, Exp, Floor, GRU, Gemm, IsInf, IsNaN, LSTM, LayerNormalization, Log, LogSoftmax, LpNormalization, Reciprocal, RoiAlign, Round, STFT, Sigmoid, Sin, Softmax, SpaceToDepth, Sqrt, Sum, Tanh: {types: [float32, float16, float64]}
  NonZero: {types: [float32, float16, int32, int64, uint8, bool]}
  OneHot, ReduceL1, ReduceL2, ReduceLogSum, ReduceProd: {types: [float32, float16, int32, int64]}
  Resize: {types: [float32, float16, int8, int32, uint8]}
  Acos, Acosh, Asin, Asinh, Atan, Atanh, Bernoulli, CastLike, CenterCropPad, Col2Im, Conv, ConvTranspose, Cos, Cosh, Det, Elu, Erf, GlobalAveragePool, GlobalLpPool, GlobalMaxPool, GridSample, HardSigmoid, HardSwish, Hardmax, InstanceNormalization, LRN, LeakyRelu, LpPool, MaxRoiPool, MaxUnpool, Mean, MeanVarianceNormalization, Mish, Multinomial, NegativeLogLikelihoodLoss, PRelu, QuantizeLinear, RNN, Selu, SequenceMap, Sinh, SoftmaxCrossEntropyLoss, Softplus, Softsign, Tan, ThresholdedRelu: {types: [float32, float16]}
  TfIdfVectorizer: {types: [int32, int64, string]}
  BlackmanWindow, HammingWindow, HannWindow, MelWeightMatrix: {types: [int32, int64]}
  BitwiseAnd, BitwiseNot, BitwiseOr, BitwiseXor: {types: [int8, int16, int32, int64, uint8, uint16, uint32, uint64]}
  DequantizeLinear: {types: [int8, int32, uint8]}
  MatMulInteger, QLinearConv, QLinearMatMul: {types: [int8, uint8]}
  BitShift: {types: [uint8, uint32, uint64]}
  ConvInteger: {types: [uint8]}
  And, Cast, Celu, Compress, Concat, ConcatFromSequence, ConstantOfShape, DynamicQuantizeLinear, Flatten, Gather, GatherElements, GatherND, Identity, If, Loop, NonMaxSuppression, Not, Optional, OptionalGetElement, OptionalHasElement, Or, RandomNormal, RandomNormalLike, RandomUniform, RandomUniformLike, Reshape, ReverseSequence, Scan, ScatterElements, ScatterND, SequenceAt, SequenceConstruct, SequenceEmpty, SequenceErase, SequenceInsert, SequenceLength, Shape, Slice, Split, Squeeze, StringNormalizer, Transpose, Unsqueeze, Xor, ai.onnx.ml:ArrayFeatureExtractor, ai.onnx.ml:Binarizer: {types: any}
  ai.onnx.ml:CastMap, ai.onnx.ml:CategoryMapper, ai.onnx.ml:DictVectorizer, ai.onnx.ml:FeatureVectorizer, ai.onnx.ml:Imputer, ai.onnx.ml:LabelEncoder, ai.onnx.ml:LinearClassifier, ai.onnx.ml:LinearRegressor, ai.onnx.ml:Normalizer, ai.onnx.ml:OneHotEncoder, ai.onnx.ml:SVMClassifier, ai.onnx.ml:SVMRegressor, ai.onnx.ml:Scaler, ai.onnx.ml:TreeEnsembleClassifier, ai.onnx.ml:TreeEnsembleRegressor, ai.onnx.ml:ZipMap, com.microsoft:Attention, com.microsoft:AttnLSTM, com.microsoft:BeamSearch, com.microsoft:BiasGelu, com.microsoft:BifurcationDetector, com.microsoft:CDist: {types: any}
  com.microsoft:ConvTransposeWithDynamicPads, com.microsoft:CropAndResize, com.microsoft:DequantizeLinear, com.microsoft:DynamicQuantizeLSTM, com.microsoft:DynamicQuantizeMatMul, com.microsoft:EmbedLayerNormalization, com.microsoft:ExpandDims, com.microsoft:FastGelu, com.microsoft:FusedConv, com.microsoft:FusedGemm, com.microsoft:FusedMatMul, com.microsoft:GatherND, com.microsoft:Gelu, com.microsoft:GreedySearch, com.microsoft:GridSample, com.microsoft:Inverse, com.microsoft:MatMulBnb4, com.microsoft:MatMulFpQ4, com.microsoft:MatMulInteger16, com.microsoft:MatMulIntegerToFloat: {types: any}
  com.microsoft:MatMulNBits, com.microsoft:MaxpoolWithMask, com.microsoft:MultiHeadAttention, com.microsoft:MurmurHash3, com.microsoft:NGramRepeatBlock, com.microsoft:NhwcMaxPool, com.microsoft:Pad, com.microsoft:QAttention, com.microsoft:QEmbedLayerNormalization, com.microsoft:QGemm, com.microsoft:QLinearAdd, com.microsoft:QLinearAveragePool, com.microsoft:QLinearConcat, com.microsoft:QLinearConv, com.microsoft:QLinearGlobalAveragePool, com.microsoft:QLinearLeakyRelu, com.microsoft:QLinearMul, com.microsoft:QLinearSigmoid, com.microsoft:QLinearSoftmax, com.microsoft:QLinearWhere: {types: any}
  com.microsoft:QuantizeLinear, com.microsoft:QuickGelu, com.microsoft:Range, com.microsoft:RotaryEmbedding, com.microsoft:SampleOp, com.microsoft:Sampling, com.microsoft:SkipLayerNormalization, com.microsoft:SkipSimplifiedLayerNormalization, com.microsoft:SparseToDenseMatMul, com.microsoft:Tokenizer, com.microsoft:TransposeMatMul, com.microsoft:Trilu, com.microsoft:Unique, com.microsoft:WordConvEmbedding: {types: any}
variants:
  version:
    "1.14":
      evidence: {tool: onnxruntime, version: "1.14.1"}
      opsets: 7-18
      model: {ir_version: 8}
    "1.15":
      like: "1.14"
      evidence: {tool: onnxruntime, version: "1.15.1"}
      opsets: 7-19
      model: {ir_version: 9}
      operators:
        Equal: {types: [float32, float16, float64, int32, int64, bool, string]}
    "1.16":
      like: "1.15"
      evidence: {tool: onnxruntime, version: "1.16.3"}
      opsets: 7-19
      model: {ir_version: 9}
    "1.17":
      like: "1.16"
      evidence: {tool: onnxruntime, version: "1.17.3"}
      opsets: 7-20
      model: {ir_version: 9}
      operators:
        ReduceMax, ReduceMin: {types: [float32, float16, float64, int8, int32, int64, uint8, bool]}
        AffineGrid, GridSample: {types: [float32, float16, float64]}
        Gelu: {types: [float32, float16]}
        RegexFullMatch, StringConcat, StringSplit, com.microsoft:WhisperBeamSearch: {types: any}
    "1.18":
      like: "1.17"
      evidence: {tool: onnxruntime, version: "1.18.1"}
      opsets: 7-21
      model: {ir_version: 10}
      operators:
        IsInf, IsNaN: {types: [float32, float16, float64, bfloat16]}
        GroupNormalization: {types: [float32, float16]}
        DequantizeLinear: {types: [int8, int16, int32, uint8, uint16]}
        com.microsoft:GroupQueryAttention: {types: any}
    "1.19":
      like: "1.18"
      evidence: {tool: onnxruntime, version: "1.19.2"}
      opsets: 7-21
      model: {ir_version: 10}
      operators:
        Trilu: {types: [float32, float16, float64, int64, bool]}
        com.microsoft:SparseAttention: {types: any}
    "1.20":
      like: "1.19"
      evidence: {tool: onnxruntime, version: "1.20.1"}
      opsets: 7-21
      model: {ir_version: 10}
      operators:
        ReduceL1, ReduceL2, ReduceLogSum, ReduceMean, ReduceProd: {types: [float32, float16, float64, int32, int64]}
        ArgMax, ArgMin: {types: [float32, float16, float64, int8, int32, int64, uint8]}
        com.microsoft:DecoderMaskedMultiHeadAttention, com.microsoft:DynamicTimeWarping, com.microsoft:GatherBlockQuantized, com.microsoft:UnfoldTensor: {types: any}
    "1.21":
      like: "1.20"
      evidence: {tool: onnxruntime, version: "1.21.1"}
      opsets: 7-22
      model: {ir_version: 10}
      operators:
        Equal: {types: [float32, float16, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64, bool, string]}
        Add, Div, Greater, GreaterOrEqual, Less, LessOrEqual, Mul, Sub: {types: [float32, float16, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64]}
        Neg: {types: [float32, float16, float64, int8, int16, int32, int64]}
        DepthToSpace: {types: [float32, float16, float64, uint8]}
        ai.onnx.ml:TreeEnsemble: {types: any}
    "1.22":
      like: "1.21"
      evidence: {tool: onnxruntime, version: "1.22.1"}
      opsets: 7-22
      model: {ir_version: 10}
    "1.23":
      like: "1.22"
      evidence: {tool: onnxruntime, version: "1.23.2"}
      opsets: 7-23
      model: {ir_version: 11}
      operators:
        SplitToSequence: {types: [float32, float16, float64, int32, int64, bool, string]}
        RMSNormalization: {types: [float32, float16, float64]}
        Attention, RotaryEmbedding: {types: [float32, float16]}
        com.microsoft:MoE, com.microsoft:QMoE: {types: any}
    "1.24":
      like: "1.23"
      evidence: {tool: onnxruntime, version: "1.24.4"}
      opsets: 7-25
      model: {ir_version: 13}
      operators:
        Max, Min: {types: [float32, float16, float64, int8, int32, int64, uint8, uint32, uint64]}
        Swish: {types: [float32, float16]}
        ConvInteger: {types: [int8, uint8]}
    "1.25":
      like: "1.24"
      evidence: {tool: onnxruntime, version: "1.25.1"}
      opsets: 7-26
      model: {ir_version: 13}
      operators:
        BitCast: {types: [float32, float16, float64, bfloat16, int8, int16, int32, int64, uint8, uint16, uint32, uint64]}
        CumProd: {types: [float32, float16, float64, int32, int64, uint32, uint64]}
        DeformConv: {types: [float32, float16, float64]}
        TensorScatter, com.microsoft:CausalConvWithState, com.microsoft:LinearAttention: {types: any}
    "1.26":
      like: "1.25"
      evidence: {tool: onnxruntime, version: "1.26.0"}
      opsets: 7-26
      model: {ir_version: 13}
      operators:
        TopK: {types: [float32, float16, float64, int8, int16, int32, int64, uint8]}
    "1.27":
      like: "1.26"
      evidence: {tool: onnxruntime, version: "1.27.0"}
      opsets: 7-26
      model: {ir_version: 13}
    "1.28":
      like: "1.27"
      evidence: {tool: onnxruntime, version: "1.28.0"}
      opsets: 7-26
      model: {ir_version: 13}
      operators:
        DepthToSpace, SpaceToDepth: {types: [float32, float16, float64, int8, uint8]}
    "1.29":
      like: "1.28"
      evidence: {tool: onnxruntime, version: "1.29.0"}
      opsets: 7-26
      model: {ir_version: 13}
      define: {rounds_up_rightly: true}
      operators:
        TensorScatter: {types: [float32, float16, float64, bfloat16, int8, int16, int32, int64, uint8, uint16, uint32, uint64, bool]}
        Trilu: {types: [float32, float16, float64, int32, int64, bool]}
        Cos: {types: [float32, float16, float64]}
        com.microsoft:MRotaryEmbedding: {types: any}
    "1.30":
      like: "1.29"
      evidence: {tool: onnxruntime, version: "1.30.0"}
      opsets: 7-26
      model: {ir_version: 13}
      define: {rounds_up_rightly: true}
      operators:
        LayerNormalization: {types: [float32, float16, float64, bfloat16]}
        com.microsoft:EngramGate, com.microsoft:GatedAdd, com.microsoft:GatedRMSNorm, com.microsoft:LinearAttentionGate, com.microsoft:NGramHashMapping: {types: any}
    "1.31":
      like: "1.30"
      evidence: {tool: onnxruntime, version: "1.31.1"}
      opsets: 7-26
      model: {ir_version: 13}
      define: {rounds_up_rightly: true}
      operators:
        Where: {types: [float32, float16, float64, int8, int32, int64, uint8, uint32, string]}
        com.microsoft:BranchwiseRMSNorm, com.microsoft:HyperConnectionPostMix, com.microsoft:HyperConnectionPreMix, com.microsoft:ScaledSiLU, com.microsoft:VarlenNGramHashMapping: {types: any}
    "1.32":
      like: "1.31"
      default: true
      evidence: {tool: onnxruntime, version: "1.32.0"}
      opsets: 7-28
      model: {ir_version: 14}
      define: {rounds_up_rightly: true}
      operators:
        Einsum: {types: [float32, float16, float64, bfloat16, int32, int64]}
        Pad: {types: [float32, float16, float64, bfloat16, int8, int32, int64, uint8, uint32, uint64, bool]}
        Unique: {types: [float32, float16, float64, bfloat16, int8, int64, string]}
        Celu: {types: [float32, float16, float64, bfloat16]}
        CausalConvWithState, LinearAttention, SwiGLU: {types: [float32, float16]}
        BitShift: {types: [int8, int16, int32, int64, uint8, uint16, uint32, uint64]}
        com.microsoft:GatedDeltaNet, com.microsoft:GatherPacked, com.microsoft:MoEGroupRouter, com.microsoft:VarlenCausalConvWithState: {types: any}
