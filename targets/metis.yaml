tenon_target: 1
name: metis
title: Axelera Metis AIPU, an int8 accelerator
source: >-
  The ONNX support pages of the Voyager SDK (github.com/axelera-ai-hub/voyager-sdk,
  docs/reference/compiler): the summary and the pages for opsets 14 to 17, at revision 366a1df.
evidence: documents
notes:
  - The card itself needs core.onnx, from `tenon split`, compiled by the vendor's tool.

opsets: 14-17
default_opset: 17
fallback: split
types: [float32] # which the vendor's tools quantize
fixed_shapes: true
quantization:
  activations: minmax # the vendor's pages disagree on whether this or histogram is the default
  weights: per_channel
  fuses_activations: true
  schemes:
    minmax: per_tensor_min_max
    histogram: per_tensor_histogram
    hybrid: hybrid_per_tensor_per_channel

# The ids are R for a published rule, A for an allowed configuration and N for a note in prose.
operators:
  HardSwish, LeakyRelu, Relu, Sigmoid, Tanh: supported

  GlobalAveragePool, GlobalMaxPool:
    uncertain: &four_axes
      when: inputs[0].rank != 4
      note: no condition rejects a 1-D or 3-D layer, but the chip's tensors are 4-D
      avoid: true

  BatchNormalization:
    uncertain:
      when: training_mode == 1
      note: no condition mentions training mode

  Add:
    define: &operands
      larger: A if A.rank > B.rank or (A.rank == B.rank and A.size >= B.size) else B
      smaller: B if larger == A else A
      C: larger.shape[1]
    allow:
      - &same_shapes
        id: A1
        that: A.shape == B.shape and not A.constant and not B.constant
        note: its operands must be computed, and of one shape
      - id: A2
        that: &per_channel larger.rank == 4 and C != 1 and smaller.shape == [1, C, 1, 1]
        note: &with_channels an image and a number for each channel
      - id: A3
        that: larger.rank == 4 and C != 1 and smaller.rank == 0
        note: &with_scalar an image and a scalar
    fix: &give_operand_form give the layer a 4-D input, and an operand of shape (1, C, 1, 1) or a scalar
    uncertain:
      - when: larger.rank == 4 and C == 1 and smaller.rank == 0
        note: the vendor's note allows a scalar with one channel, but its formula (A4) cannot match
      - &one_element
        when: larger.rank == 4 and smaller.rank > 0 and smaller.size == 1 and A.shape != B.shape
        note: the vendor's note allows scalars, but no formula matches one that has axes

  Mul:
    define: *operands
    require:
      - {id: N1, that: A != B, note: no tensor times itself}
    allow:
      - *same_shapes
      - {id: A2, that: &scalar larger.rank == 4 and smaller.rank == 0, note: *with_scalar}
      - {id: A3, that: *per_channel, note: *with_channels}
    fix: *give_operand_form
    uncertain: *one_element

  Sub:
    define: *operands
    allow:
      - {id: A1, that: *scalar, note: its operands must be an image and a scalar}
      - {id: A2, that: *per_channel, note: *with_channels}
    fix: *give_operand_form
    uncertain: *one_element

  AveragePool:
    require:
      - &explicit_pads
        id: R1
        that: auto_pad == "NOTSET"
        fix: write the padding out as pads
      - id: R2
        that: pads is absent or len(pads) == 4
        fix: pool over two axes
      - id: R3
        that: >-
          pads is absent or pads[:2] != pads[2:]
          or (pads[0] <= kernel_shape[0] / 2 and pads[1] <= kernel_shape[1] / 2)
        fix: pad by at most half the kernel
      - id: R4
        that: all(p == 0 for p in pads) or count_include_pad == 1
        fix: train and export with count_include_pad = 1
      - id: N1
        that: ceil_mode == 0
        note: the vendor's recipes say that ceil_mode stops the build
        fix: write the extra window out as pads
    uncertain: *four_axes

  Clip:
    allow:
      - {id: A1, that: min.value == 0 and max.value == 6}
      - {id: A2, that: min.value == -1 and max.value == 1}
    fix: use ReLU6, or HardTanh with its default bounds

  Concat:
    allow:
      - id: A1
        that: all(t.rank == 4 for t in inputs) and axis in [1, 2, 3, -1, -2, -3]
    fix: join 4-D tensors, along any axis but the batch

  Conv:
    define:
      kH: W.shape[2]
      kW: W.shape[3]
    require:
      - *explicit_pads
      - id: R2
        that: group == 1 or (kH == kW and dilations[0] == dilations[1] and strides[0] == strides[1])
        fix: give a grouped convolution a square kernel, equal strides and equal dilations
      - id: R3
        that: group == 1 or ((kH - 1) * dilations[0] + 1) * ((kW - 1) * dilations[1] + 1) < 128
        fix: keep a grouped convolution's dilated kernel within 11x11
    uncertain: *four_axes

  ConvTranspose:
    require:
      - *explicit_pads
      - {id: R2, that: group == 1, fix: use one group}
      - id: R3
        that: pads[:len(pads) // 2] == pads[len(pads) // 2:]
        fix: pad both ends of each axis alike
      - {id: R4, that: output_shape is absent, fix: give pads and output_padding instead}
    uncertain: *four_axes

  Flatten:
    require:
      - &before_gemm_or_last
        id: N1
        that: all(op == "Gemm" for op in node.consumers)
        note: before a Gemm, or at the end of the core
        fix: keep tensors 4-D up to the last fully connected layer
        uncertain: the vendor gives these two positions as examples, not as a full list
      - {id: N2, that: axis >= 0, fix: count the axis from the front}

  Squeeze:
    require: *before_gemm_or_last

  Gemm:
    require:
      - {id: R1, that: transA == 0, fix: give the first operand untransposed}

  HardSigmoid:
    require:
      - {id: R1, that: abs(alpha - 0.166667) < 5e-6}
      - {id: R2, that: abs(beta - 0.5) < 5e-6}
    fix: use alpha = 1/6 and beta = 0.5, as PyTorch does

  MatMul:
    require: &only_in_attention
      - {id: N1, that: "false", note: the chip takes it only inside a YOLO11 attention block}
    fix: retrain with attention in the form of YOLO11, or without it; other forms have no exact way onto the chip

  Softmax:
    require: *only_in_attention
    fix: keep it at the end of the model, where it costs the host little

  MaxPool:
    require:
      - *explicit_pads
      - {id: R2, that: storage_order == 0, fix: leave storage_order at 0}
    uncertain:
      - *four_axes
      - {when: Indices is present, note: no condition mentions the Indices output}

  Pad:
    define:
      r: data.rank
      p: pads.values
    require:
      - {id: R1, that: constant_value is absent or constant_value.value == 0, fix: pad with zeros}
      - id: R2
        that: mode not in ["reflect", "edge"]
        fix: pad with zeros
      - id: R3
        that: len(p) == 2 * r and p[0] == 0 and p[r] == 0
        fix: do not pad the batch axis
      - id: R4
        that: p[1] % 64 == 0 and p[r + 1] % 64 == 0
        fix: add channels in multiples of 64 on each side

  PRelu:
    allow:
      - {id: A1, that: slope.size == 1}
      - id: A2
        that: "[d for d in slope.shape if d != 1] == [X.shape[1]]"
    fix: use one slope, or one for each channel
    uncertain:
      when: X.rank > 2 and slope.size > 1 and slope.shape[-1] == X.shape[1]
      note: the formula takes this slope for one per channel, but ONNX applies it along the last axis

  Reshape:
    define:
      to: shape.values
    allow:
      - id: A1
        that: allowzero == 0 and to == data.shape
        note: it must keep the shape
      - id: A2
        that: >-
          allowzero == 0 and data.rank >= 2 and len(to) == 2 and to[0] == data.shape[0]
          and to[1] in [data.shape[1], -1]
        note: flatten all but the batch
    fix: keep tensors 4-D up to the last fully connected layer
    uncertain:
      when: len(to) == 2 and to == [data.shape[0], -1] and product(data.shape[2:]) > 1
      note: the formula takes a reshape to (N, -1), but the vendor's note allows only squeezes
      avoid: true

  Resize:
    define:
      ctm: coordinate_transformation_mode
      H: X.shape[-2]
      W: X.shape[-1]
    require:
      - {id: R1, that: roi is absent, fix: leave out roi}
      - id: R2
        that: mode in ["nearest", "linear"]
        fix: use nearest or bilinear resizing
      - id: R3
        that: ctm in ["half_pixel", "pytorch_half_pixel", "asymmetric"]
        fix: resize with align_corners = False
      - id: R4
        that: nearest_mode in ["round_prefer_floor", "round_prefer_ceil", "floor"]
      - id: R5
        that: >-
          (mode == "nearest" and nearest_mode == "floor") if ctm == "asymmetric"
          else (mode == "linear" or nearest_mode != "floor")
      - id: R6
        that: mode == "nearest" or Y.shape[-2] // H == Y.shape[-1] // W
        fix: scale both axes alike
      - id: R7
        that: Y.shape[-2] % H in ([0] if mode == "linear" else [0, 1, H - 1])
        fix: enlarge by a whole factor
      - id: R8
        that: Y.shape[-1] % W in ([0] if mode == "linear" else [0, 1, W - 1])
        fix: enlarge by a whole factor
    uncertain:
      - when: roi is present and roi.size == 0
        note: the vendor does not say whether an empty roi counts as absent
      - when: mode == "nearest" and (Y.shape[-2] < H or Y.shape[-1] < W)
        note: the formulas pass some shrinking, but the vendor's note speaks of whole factors

  Selu:
    require:
      - {id: R1, that: abs(alpha - 1.67326) < 5e-6}
      - {id: R2, that: abs(gamma - 1.0507) < 5e-6}
    fix: use the default alpha and gamma

  Slice:
    require:
      - {id: R1, that: axes is present and axes.size == 1, fix: slice one axis at a time}
      - id: R2
        that: steps is absent or steps.value == 1 or axes.value == 1
        fix: step only along the channels
      - id: R3
        that: axes.value == 1 or data.shape[1] % 64 == 0
        fix: slice other axes only where the channels are a multiple of 64
    uncertain:
      when: data.rank == 4 and axes.values == [-3]
      note: axis -3 is the channel axis, but the formulas compare the axis with 1
      avoid: true

  Split:
    require:
      - {id: R1, that: axis > 0, fix: "split any axis but the batch, counted from the front"}
      - id: N1
        that: not node.first
        note: it must not be the core's first operator
        fix: put a layer that the chip takes before it

  Transpose:
    require:
      - id: R1
        that: perm is present and perm == [0, 1, 2, 3]
        note: the chip moves no axes
        fix: keep the model channels-first throughout

  LayerNormalization, RMSNormalization, InstanceNormalization, GroupNormalization:
    level: unlisted
    fix: retrain with BatchNormalization; the chip has no root and no division, so no rewrite is exact
  Erf, Gelu:
    level: unlisted
    fix: retrain with SiLU, HardSwish or ReLU in place of GELU, or accept --allow-approximate

  QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear, QLinearConv, QLinearMatMul:
    level: unlisted
    fix: start from the float model, which the vendor's tools quantize themselves

patterns:
  yolo11_attention:
    uncertain: &attention_doubt >-
      the vendor takes the YOLO11 attention block but does not define it; this is its usual export
    steps:
      - &heads {match: heads = Reshape(_), when: data.rank == 4 and reshaped.rank == 4}
      - &qkv {match: "q, k, v = Split(heads)", when: "axis in [2, -2]"}
      - {match: q_t = Transpose(q), when: &swaps_last_axes "perm == [0, 1, 3, 2]"}
      - products = MatMul(q_t, k)
      - {match: "scores = Mul(products, _)", when: &by_scalar A.size == 1 or B.size == 1}
      - &softmax {match: weights = Softmax(scores), when: "axis in [3, -1]"}
      - &weights_t {match: weights_t = Transpose(weights), when: *swaps_last_axes}
      - &mixed mixed = MatMul(v, weights_t)
      - &mixed_image {match: _ = Reshape(mixed), when: reshaped.rank == 4}
      - &v_image {match: _ = Reshape(v), when: reshaped.rank == 4}

  yolo11_attention_scaled_first:
    uncertain: *attention_doubt
    steps:
      - *heads
      - *qkv
      - {match: "scaled = Mul(q, _)", when: *by_scalar}
      - {match: q_t = Transpose(scaled), when: *swaps_last_axes}
      - scores = MatMul(q_t, k)
      - *softmax
      - *weights_t
      - *mixed
      - *mixed_image
      - *v_image

variants:
  sdk:
    latest:
    "1.6":
      title: Axelera Metis AIPU, by the summary page of SDK 1.6
      source: >-
        The ONNX support pages of the Voyager SDK (github.com/axelera-ai-hub/voyager-sdk,
        docs/reference/compiler): the summary at revision b37429f, and the pages for opsets 14 to 17
        at 366a1df. The later summary drops seven operators that only this one lists.
      operators:
        Unsqueeze:
          opsets: 15-17
          level: constrained
          uncertain: &unpublished the vendor calls the operator constrained, but publishes no constraint

        LayerNormalization, LSTM, NegativeLogLikelihoodLoss:
          opsets: 17
          level: constrained
          uncertain: *unpublished

        Gelu:
          opsets: 16-17
          level: constrained
          note: ONNX defines it only from opset 20, so no valid model has it at these opsets.
          uncertain: *unpublished

        GroupNormalization:
          opsets: 17
          level: constrained
          note: &from_18 ONNX defines it only from opset 18, so no valid model has it at these opsets.
          uncertain: *unpublished

        Mish:
          opsets: 17
          note: *from_18
          uncertain: only the vendor's summary page lists the operator
