"""Every operator, version, attribute, optional port and type that the webgpu target claims."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime
from webgpu import run_in_browser
from webgpu_cases import CASES, Case, Fed, X

from support import make_model, node, run_ort, save, tenon, tenon_json
from target_support import Net, assert_same_results, feeds_for, write_target

# The software adapter has no shader-f16. The others are those of an entry with `types: any`.
TRIED_TYPES = ("int8", "uint8", "int32", "uint32", "bool")


@cache
def schemas():
    """The versions of each operator, oldest first. ONNX Runtime has its own operators' too."""
    found = defaultdict(list)
    for schema in sorted(runtime.get_all_operator_schema(), key=lambda each: each.since_version):
        found[f"{schema.domain}:{schema.name}".lstrip(":")].append(schema)
    return found


def claimed_versions(table):
    """Each row with each schema that it covers, and the first opset at which it does."""
    for row in table["operators"]:
        if row["level"] in ("unlisted", "rejected"):
            continue
        versions = schemas()[row["op"].lstrip(":")]
        is_own = not versions[0].domain
        first = max(row["first_opset"], table["first_opset"] if is_own else 1)
        seen = set()
        for opset in range(first, row["last_opset"] + 1):
            known = [each for each in versions if each.since_version <= opset]
            if known and known[-1].since_version not in seen:
                seen.add(known[-1].since_version)
                yield row, known[-1], opset if is_own else table["last_opset"]


def is_optional(port):
    return port.option == runtime.schemadef.OpSchema.FormalParameterOption.Optional


def data_port(schema):
    """The first input whose type is open, which is what a target's `types` speaks of."""
    return next((i for i, port in enumerate(schema.inputs) if len(port.types) > 1), 0)


def claimed_types(row, schema):
    allowed = schema.inputs[data_port(schema)].types
    return [
        name
        for name in TRIED_TYPES
        if name in row.get("types", ()) and f"tensor({name})" in allowed
    ]


@dataclass
class Trial:
    case: Case
    schema: object
    opset: int

    @property
    def outputs(self):
        wanted = self.case.outputs
        return range(wanted) if isinstance(wanted, int) else wanted

    @property
    def name(self):
        settings = [
            f"{key}={value}" if isinstance(value, (str, int)) else key
            for key, value in self.case.given.items()
        ]
        outputs = "".join(map(str, self.outputs))
        return "-".join([self.schema.name, str(self.opset), self.dtype, outputs, *settings])

    @property
    def dtype(self):
        return self.case.data[min(data_port(self.schema), len(self.case.data) - 1)].dtype.name

    def covers(self):
        ports = self.schema.inputs[: len(self.case.data)]
        ports += [port for i, port in enumerate(self.schema.outputs) if i in self.outputs]
        return {"", self.dtype, *self.case.given, *(port.name for port in ports)}

    def build(self):
        """Gives the model and its feeds."""
        feeds = {f"x{i}": np.asarray(each) for i, each in enumerate(self.case.data)}
        names, constants, attributes = list(feeds), {}, dict(self.case.given)
        for port in self.schema.inputs[len(feeds) :]:
            value = attributes.pop(port.name, None)
            names.append("" if value is None else port.name)
            if isinstance(value, Fed):
                feeds[port.name] = value.value
            elif value is not None:
                constants[port.name] = np.asarray(value)
        while not names[-1]:
            names.pop()
        attributes = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in attributes.items()}
        outputs = [f"y{i}" if i in self.outputs else "" for i in range(max(self.outputs) + 1)]
        domain = self.schema.domain
        only = node(self.schema.name, names, outputs, name="only", domain=domain, **attributes)
        feeds |= {"outer": X} if self.schema.name == "If" else {}
        domains = {domain: 1} if domain else None
        model = make_model(
            [only], feeds, filter(None, outputs), constants, opset=self.opset, domains=domains
        )
        for output in model.graph.output:
            if not output.type.tensor_type.elem_type:
                output.type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None))
        return model, feeds

    def expected(self, model, feeds):
        if self.case.oracle:
            return {"y0": self.case.oracle(*feeds.values())}
        try:
            return run_ort(model, feeds)
        except runtime.NotImplemented:
            values = ReferenceEvaluator(model).run(None, feeds)
            return dict(zip((y.name for y in model.graph.output), values, strict=True))


def applies(case, schema, opset):
    names = {*schema.attributes, *(port.name for port in schema.inputs)}
    return case.since <= opset <= case.until and names.issuperset(case.given)


def retyped(case, schema, dtype):
    """The case with other data, whose numbers are small, positive and whole."""
    kind = schema.inputs[data_port(schema)].typeStr

    def convert(value):
        whole = np.ceil(np.abs(value) * 2) if np.ndim(value) else value
        return (value > 0 if dtype == "bool" else np.asarray(whole)).astype(dtype)

    ports = [schema.inputs[min(i, len(schema.inputs) - 1)] for i in range(len(case.data))]
    data = [
        convert(x) if port.typeStr == kind else x for x, port in zip(case.data, ports, strict=True)
    ]
    given = {k: Fed(convert(v.value)) if isinstance(v, Fed) else v for k, v in case.given.items()}
    return replace(case, data=data, given=given)


def trials_for(table):
    for row, schema, opset in claimed_versions(table):
        op = row["op"].lstrip(":")
        trials = [
            Trial(case, schema, opset)
            for case in CASES
            if case.op == op and applies(case, schema, opset)
        ]
        yield from trials
        for dtype in claimed_types(row, schema) if trials else ():
            if all(each.dtype != dtype for each in trials):
                yield Trial(retyped(trials[0].case, schema, dtype), schema, opset)


def untried_claims(table):
    covered = defaultdict(set)
    for trial in trials_for(table):
        covered[trial.case.op, trial.opset] |= trial.covers()
    for row, schema, opset in claimed_versions(table):
        ports = [port.name for port in schema.inputs + schema.outputs if is_optional(port)]
        for claim in ["", *schema.attributes, *ports, *claimed_types(row, schema)]:
            if claim not in covered[row["op"].lstrip(":"), opset]:
                yield f"{row['op']} {claim} at opset {opset}"


TABLE = tenon_json("targets", "webgpu")
TRIALS = list(trials_for(TABLE))
OPSETS = range(TABLE["first_opset"], TABLE["last_opset"] + 1)


def test_every_claim_has_a_case():
    assert list(untried_claims(TABLE)) == []


def test_a_new_claim_has_no_case(tmp_path):
    wider = write_target(tmp_path, "extends: webgpu\noperators: {Selu: {opsets: 21}}")
    assert set(untried_claims(tenon_json("targets", wider))) == {
        f"Selu {claim} at opset 21" for claim in ("", "alpha", "gamma")
    }


def small_network(opset):
    net = Net(x=[1, 3, 8, 8])
    y = net.op("MaxPool", net.op("Relu", net.conv("x", 3, 4, 3)), kernel_shape=[2, 2])
    y = net.op("Flatten", net.op("GlobalAveragePool", net.op("Add", y, net.op("Sigmoid", y))))
    return net.model(net.op("Softmax", net.op("MatMul", y, net.weight(4, 5))), opset=opset)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For each trial and then each opset: the model, its feeds, the report and the result.

    A model that the target refuses is no claim, and has no result.
    """
    folder = tmp_path_factory.mktemp("claims")
    built = [trial.build() for trial in TRIALS]
    built += [(model, feeds_for(model)) for model in map(small_network, OPSETS)]
    paths = [save(model, folder / f"{i}.onnx") for i, (model, _) in enumerate(built)]
    reports = [
        tenon("check", path, "--target", "webgpu", "--as-written", "--json", ok=(0, 1, 2)).stdout
        for path in paths
    ]
    reports = [json.loads(text) if text else {"fits": False} for text in reports]
    taken = [i for i, report in enumerate(reports) if report["fits"]]
    results = run_in_browser(folder, [(paths[i].name, "native", built[i][1]) for i in taken])
    by_index = dict(zip(taken, results, strict=True))
    return [(*built[i], report, by_index.get(i)) for i, report in enumerate(reports)]


@pytest.mark.parametrize("index", range(len(TRIALS)), ids=[trial.name for trial in TRIALS])
def test_node_runs_where_the_target_says_and_is_right(index, runs):
    model, feeds, report, result = runs[index]
    if not result:
        pytest.skip("tenon refuses it")
    assert result.get("error") is None
    if report["nodes"][0]["placement"] == "accelerator":
        assert result["on_cpu"] == []
    assert_same_results(result["outputs"], TRIALS[index].expected(model, feeds), rtol=1e-3)


@pytest.mark.parametrize("opset", OPSETS)
def test_network_stays_on_the_gpu_at_each_opset(opset, runs):
    model, feeds, report, result = runs[len(TRIALS) + OPSETS.index(opset)]
    assert report["accelerated_compute"] == 1
    assert (result.get("error"), result["on_cpu"]) == (None, [])
    assert_same_results(result["outputs"], run_ort(model, feeds), rtol=1e-3)
