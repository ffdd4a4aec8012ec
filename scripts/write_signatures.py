#!/usr/bin/env python3
"""Print src/ops/signatures.inc: the interface of each version of each standard ONNX operator.

Run it after raising the pinned onnx version. A test fails while the file is out of date.
"""

import re

import onnx
from onnx import AttributeProto, TensorProto
from onnx.defs import OpSchema

WRAPPERS = {"tensor": 1 << 29, "seq": 1 << 30, "optional": 1 << 31}
KINDS = {
    AttributeProto.SPARSE_TENSOR: "TENSOR",
    AttributeProto.TYPE_PROTO: "TYPE",
}


def type_set(names: list[str]) -> int:
    """One bit for each element type, and one for each way that it may be wrapped."""
    bits = 0
    for name in names:
        *wrappers, element = re.findall(r"\w+", name)
        if "map" not in wrappers:
            bits |= WRAPPERS[wrappers[0]] | 1 << TensorProto.DataType.Value(element.upper())
    return bits


def formals(schema: OpSchema, parameters: list[OpSchema.FormalParameter]) -> str:
    groups = [constraint.type_param_str for constraint in schema.type_constraints]
    entries = []
    for parameter in parameters:
        group = groups.index(parameter.type_str) + 1 if parameter.type_str in groups else 0
        arity = {"Single": "ONE", "Optional": "MAYBE", "Variadic": "MANY"}[parameter.option.name]
        if arity == "MANY" and not parameter.is_homogeneous:
            arity, group = "MIXED", 0
        entries.append(
            f'{arity}("{parameter.name}", {type_set(list(parameter.types)):#x}, {group})'
        )
    return f"FORMALS({' '.join(entries)})"


def attribute(spec: OpSchema.Attribute) -> str:
    default = spec.default_value
    if default.type == AttributeProto.UNDEFINED:
        kind = KINDS.get(spec.type.value, spec.type.name)
        return f'{"NEEDED" if spec.required else "FREE"}("{spec.name}", {kind})'
    value = onnx.helper.get_attribute_value(default)
    if isinstance(value, list):
        items = (f'TEXT("{item.decode()}")' if isinstance(item, bytes) else item for item in value)
        value = f"{len(value)}, {', '.join(map(str, items))}"
    elif isinstance(value, bytes):
        value = f'"{value.decode()}"'
    return f'{spec.type.name}("{spec.name}", {value})'


def signature(schema: OpSchema) -> str:
    head = f'"{schema.name}", {schema.since_version}'
    if schema.deprecated and schema.name != "GroupNormalization":  # its first form is in real files
        return f"{{{head}, NULL, NULL, NULL}},"
    attributes = " ".join(attribute(spec) for _, spec in sorted(schema.attributes.items()))
    inputs, outputs = formals(schema, list(schema.inputs)), formals(schema, list(schema.outputs))
    return f"{{{head}, {inputs}, {outputs}, {f'ATTRS({attributes})' if attributes else 'NULL'}}},"


def main() -> None:
    schemas = [schema for schema in onnx.defs.get_all_schemas_with_history() if not schema.domain]
    print(f"/* Written by scripts/write_signatures.py from onnx {onnx.__version__}. */")
    for schema in sorted(schemas, key=lambda schema: (schema.name, schema.since_version)):
        print(signature(schema))


if __name__ == "__main__":
    main()
