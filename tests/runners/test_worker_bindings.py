"""The worker against the real bindings of the full TensorRT releases, whose libraries CI cannot have."""

import ast
import re
import sys

import pytest

from core.flags.effective import NotApplicable, resolve
from core.flags.parse import parse_flags
from core.flags.table import FLAGS
from core.models.info import ModelInfo, TensorInfo
from runners import worker
from runners.catalog import Catalog
from runners.execute import WORKER, run_job
from runners.job import Job
from runners.launch import Launch
from runners.venv import VenvLauncher
from tests.rigs import bindings

pytestmark = pytest.mark.xdist_group("bindings")

CLASS_OF = {
    "trt": "trt",
    "builder": "Builder",
    "network": "INetworkDefinition",
    "config": "IBuilderConfig",
    "parser": "OnnxParser",
    "profile": "IOptimizationProfile",
    "tensor": "ITensor",
    "layer": "ILayer",
    "attention": "IAttention",
    "cache": "ITimingCache",
    "plan": "IHostMemory",
    "registry": "IPluginRegistry",
    "runtime": "Runtime",
    "engine": "ICudaEngine",
    "context": "IExecutionContext",
    "inspector": "EngineInspector",
}
"""The worker's name for each kind of TensorRT object."""
ELSEWHERE = {("ILayer", "attention"): "IAttentionInputLayer"}
CACHES = {"calibration.cache": "TRT-8601-EntropyCalibration2\nx: 3c010a14\n"}
PATH_METHODS = {"read_bytes"}

ONLY_SOME = {
    ("IBuilderConfig", "int8_calibrator"): lambda release: release < (11,),
    ("ILayer", "precision"): lambda release: release < (11,),
    ("ILayer", "set_output_type"): lambda release: release < (11,),
    ("IBuilderConfig", "build_route"): lambda release: release >= (11, 1),
    ("IExecutionContext", "unfused_tensors_debug_state"): lambda release: release >= (10, 12),
    ("trt", "IAttentionInputLayer"): lambda release: release >= (10, 14),
    ("IAttentionInputLayer", "attention"): lambda release: release >= (10, 14),
    ("IAttention", "name"): lambda release: release >= (10, 14),
    ("IAttention", "decomposable"): lambda release: release >= (10, 14),
}
"""Names that the worker reaches only behind a check, with the releases that have them."""


@pytest.fixture(scope="module", params=["trt-10.8", "trt-10.14", "trt-11.1", "trt-11.4"])
def runner(request):
    return Catalog().get(request.param).runner


@pytest.fixture(scope="module")
def folder(runner):
    return bindings.bindings_folder(runner.id)


@pytest.fixture(scope="module")
def api(folder):
    return bindings.describe(folder)


def owner_of(node):
    """Name the class that an attribute is read from: config.x, self.config.x and trt.Enum.x alike."""
    holder = node.value
    name = holder.id if isinstance(holder, ast.Name) else holder.attr if isinstance(holder, ast.Attribute) else None
    if isinstance(holder, ast.Attribute) and name[0].isupper() and owner_of(holder) == "trt":
        return name
    owner = CLASS_OF.get(name)
    return ELSEWHERE.get((owner, node.attr), owner)


def uses():
    """Yield each TensorRT attribute in the worker's source, with its call if it is called."""
    tree = ast.parse(WORKER.read_text())
    calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in ast.walk(tree):
        public = isinstance(node, ast.Attribute) and node.attr not in PATH_METHODS and not node.attr.startswith("__")
        if public and (owner := owner_of(node)):
            yield owner, node.attr, calls.get(node)


def test_every_name_exists_in_the_releases_where_it_is_used(runner, api):
    used = {(owner, name) for owner, name, _ in uses()}
    assert len(used) > 70
    for owner, name in sorted(used):
        expected = ONLY_SOME.get((owner, name), lambda release: True)(runner.release)
        assert (name in api.get(owner, {})) == expected, f"{owner}.{name}"


def test_every_call_has_a_number_of_arguments_that_the_bindings_take(api):
    checked = 0
    for owner, name, call in uses():
        signatures = re.findall(rf"\b{name}\((.*)\) ->", api.get(owner, {}).get(name) or "")
        if call and signatures:
            overloads = [[p for p in re.split(r", (?=\w+: )", s) if p and not p.startswith("self")] for s in signatures]
            given = len(call.args)
            assert any(sum(" = " not in p for p in params) <= given <= len(params) for params in overloads), name
            checked += 1
    assert checked > 35


def test_every_data_type_and_severity_has_a_meaning(api):
    def members(enum):
        return {name for name in api[enum] if name.isupper()}

    assert members("DataType") <= {*worker.PLAIN_TYPES, *worker.NARROW_BITS}
    assert {name for name in api["ILogger"] if name.isupper()} == set(worker.LEVELS)


def test_every_flag_that_a_release_takes_names_something_that_it_has(runner, api):
    model = ModelInfo(inputs=(TensorInfo(name="x", dtype="float32", shape=(1, 4)),), outputs=(), precision="quantized")
    enum_of = {
        "builder_flags": "BuilderFlag",
        "parser_flags": "OnnxParserFlag",
        "preview_features": "PreviewFeature",
        "tactic_sources": "TacticSource",
        "memory_pools": "MemoryPoolType",
    }
    members = {name for enum in api.values() for name in enum}
    checked = 0
    for flag in FLAGS.values():
        if (flag.group in ("Shapes", "Plugins", "Job") and not flag.sets) or flag.ours:
            continue
        for value in [True] if flag.kind == "switch" else flag.choices or [flag.example or str(flag.bounds[1])]:
            text = flag.text(value) + (" --precisionConstraints=obey" if flag.name.startswith("layer") else "")
            text += " --int8" if flag.name == "calib" else ""
            try:
                settings = resolve(parse_flags(text), runner, model, {"x": (1, 4)}, {}, {}, CACHES).settings
            except NotApplicable:
                continue
            checked += 1
            for field, enum in enum_of.items():
                assert set(getattr(settings, field)) <= set(api[enum]), text
            for attribute, setting in settings.config.items():
                assert attribute in api["IBuilderConfig"], text
                assert isinstance(setting, int) or setting in members, text
            assert set(settings.layer_precisions.values()) <= set(api["DataType"]), text
    assert checked > 20


def test_the_callbacks_are_accepted_by_the_real_base_classes(folder, tmp_path):
    code = f"""
import pathlib, runpy, tensorrt as trt
worker = runpy.run_path({str(WORKER)!r})
journal = worker["Journal"](pathlib.Path({str(tmp_path)!r}))
worker["make_logger"](trt, journal).log(trt.ILogger.WARNING, "heard")
monitor = worker["make_monitor"](trt, journal)
monitor.phase_start("Building", None, 4)
assert monitor.step_complete("Building", 0) is True
assert isinstance(worker["make_allocator"](trt, None), trt.IOutputAllocator)
assert isinstance(worker["make_listener"](trt, None, journal), trt.IDebugListener)
for kind in ("EntropyCalibration", "EntropyCalibration2", "MinMaxCalibration") * hasattr(trt, "IInt8Calibrator"):
    assert isinstance(worker["make_calibrator"](trt, "TRT-8601-" + kind), trt.IInt8Calibrator)
"""
    assert "[W] [TRT] heard" in bindings.run_python(folder, code)


def test_a_builder_that_cannot_be_made_is_the_setups_fault(runner, folder, tmp_path):
    launcher = VenvLauncher(sys.executable, bindings.environment(folder))
    outcome = run_job(launcher, Job(product="tensorrt", model="model.onnx"), Launch("bindings", tmp_path, ()))
    assert outcome.stage == "setup"
    assert "could not start its builder" in outcome.fault
    assert outcome.observed.version.startswith(".".join(map(str, runner.release)))
