tenon_target: 1
fallback: node
max_partitions: 1
evidence: {tool: chipc, version: "2.1"}
layout: channels_last
batch_axis: false
define: {most: 64, twice: most * 2}
model:
  ir_version: 8
  domains: {com.microsoft: 1-2}
  max_weights: 1.5 MiB
  fixed_shapes: true
  require: len(inputs) <= 2 and all(t.rank <= 4 for t in outputs)
operators:
  Conv:
    require:
      - {that: "X.device_shape[-1] <= twice", fatal: true, evidence: documents}
      - not node.quantized or W.scale.size == 1 or Y.zero_point.value == 0
  Gemm, Softmax: {batch_axis: true, evidence: documents}
host_operators: {"Relu, Add, Flatten, Reshape": supported, MaxPool: {require: ceil_mode == 0}}
variants:
  chip:
    big:
    small: {define: {most: 4}, operators: [Relu]}
    tiny: {like: small, default: true, title: The smallest, opsets: 13-15}
  precision:
    half:
    int8: {quantized_units: {types: [int8], required: true}, fallback: split}
