tenon_target: 1
extends: metis:1.6
quantized_units: {types: any}
host_operators: [Softmax]
variants:
  sdk:
    next: {like: latest, default: true, operators: {Conv: {require: X.quantized is absent}}}
