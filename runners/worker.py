"""Build an ONNX model with TensorRT, TensorRT-RTX or ONNX Runtime, run it, and record what was observed.

    python worker.py FOLDER

FOLDER/job.json says what to do. The verbose log goes to standard output. FOLDER/result receives events.jsonl, the
engine, its layers, and outputs/<batch>/<index>.npy.

This file stands alone, so that it can be copied into any image and sent as a reproducer: it needs Python 3.8, NumPy
1.17 and the runtime under test, and reaches CUDA through the driver's library.
"""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import fnmatch
import importlib
import importlib.metadata
import importlib.util
import itertools
import json
import math
import os
import platform
import re
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict


class LazyNumpy:
    """A job that only builds needs no NumPy, whose import takes longer than a small build."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("numpy"), name)


if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, Any]
else:
    np = LazyNumpy()
Json = Dict[str, Any]

PIXELS = ".pixels"
EVENT_MARK = "@trtdiff "
MODULES = {"tensorrt": "tensorrt", "rtx": "tensorrt_rtx", "ort": "onnxruntime"}
LEVELS = {"INTERNAL_ERROR": "F", "ERROR": "E", "WARNING": "W", "INFO": "I", "VERBOSE": "V"}
MAX_ERRORS = 50
WARM_UP_RUNS, TIMED_RUNS, TIMING_BUDGET_S = 3, 20, 1.0
REPEATS, MAX_REPEAT_DIFFERENCE = 4, 1e-3
MAX_DEBUG_BYTES = 1 << 30


class Stop(Exception):
    """Ends the job with an event that says whose fault it is."""

    event = "fault"


class Rejected(Stop):
    """The runtime under test refused, or broke."""

    event = "rejected"


class Unsupported(Stop):
    """This release has no such setting."""

    event = "unsupported"


def require(result: Any, failure: str) -> Any:
    """TensorRT reports failure as None or False, and gives the reason only to its logger."""
    if result is None or result is False:
        raise Rejected(failure)
    return result


@contextlib.contextmanager
def refusals() -> Iterator[None]:
    """The bindings turn TensorRT's C++ exceptions into these three. Any other kind is a fault of this file."""
    try:
        yield
    except (RuntimeError, ValueError, IndexError) as error:
        raise Rejected(f"{type(error).__name__}: {error}") from error


@contextlib.contextmanager
def in_root_folder() -> Iterator[None]:
    """The driver's cache of compiled kernels tells working folders apart, and each job has a new one."""
    folder = Path.cwd()
    os.chdir("/")
    try:
        yield
    finally:
        os.chdir(folder)


class Journal:
    """The log and the events. Nothing is buffered, since the next call into the runtime may be the last."""

    def __init__(self, result: Path) -> None:
        self.result = result
        self._events = (result / "events.jsonl").open("wb", buffering=0)
        self._lock = threading.Lock()
        self._errors = 0

    def _print(self, line: str) -> None:
        with self._lock:
            sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
            sys.stdout.buffer.flush()

    def log(self, level: str, message: str, source: str = "") -> None:
        self._print(f"{time.strftime('[%m/%d/%Y-%H:%M:%S]')} [{level}] {source}{message}")
        if level in "FE" and self._errors < MAX_ERRORS:
            self._errors += 1
            self.event("error", message=message[:4000])

    def event(self, event: str, **facts: Any) -> None:
        line = json.dumps({"event": event, **facts})
        self._events.write(line.encode() + b"\n")
        if event in ("stage", "progress"):
            self._print(EVENT_MARK + line)

    def stage(self, stage: str) -> None:
        self.event("stage", stage=stage)
        self.log("I", f"=== {stage} ===")

    def warn(self, message: str) -> None:
        self.event("warning", message=message)
        self.log("W", message)

    def wait_for(self, file: str, phase: str) -> None:
        """Wait for a turn on a GPU that other jobs use too. Whoever started the worker then makes this file."""
        self.event("progress", phase=phase, fraction=None)
        while not Path(file).exists():
            time.sleep(0.01)
        self.event("progress", phase=None, fraction=None)

    def save_outputs(self, batch: int, outputs: dict[str, Array]) -> None:
        folder = self.result / "outputs" / str(batch)
        folder.mkdir(parents=True, exist_ok=True)
        for index, array in enumerate(outputs.values()):
            np.save(folder / f"{index}.npy", array)
        self.event("outputs", names=list(outputs))


# Types that NumPy lacks are widened on the way out and rounded on the way in.

PLAIN_TYPES = {"FLOAT": "f4", "HALF": "f2", "INT8": "i1", "INT32": "i4", "INT64": "i8", "UINT8": "u1", "BOOL": "?"}
NARROW_BITS = {"BF16": 16, "FP8": 8, "E8M0": 8, "FP4": 4, "INT4": 4}


def code_values(dtype: str) -> Array:
    """Return the value of every bit pattern of a type of at most eight bits."""
    codes = np.arange(2 ** NARROW_BITS[dtype])
    if dtype == "INT4":
        return np.where(codes < 8, codes, codes - 16).astype(np.int8)
    if dtype == "E8M0":
        return np.where(codes == 255, np.nan, 2.0 ** (codes - 127)).astype(np.float32)
    steps, bias = (8, 7) if dtype == "FP8" else (2, 1)
    exponent, fraction = np.divmod(codes[: len(codes) // 2], steps)
    values = ((exponent > 0) + fraction / steps) * 2.0 ** (np.maximum(exponent, 1) - bias)
    if dtype == "FP8":
        values[-1] = np.nan
    return np.concatenate([values, -values]).astype(np.float32)


def byte_count(shape: tuple[int, ...], dtype: str) -> int:
    bits = NARROW_BITS.get(dtype) or 8 * np.dtype(PLAIN_TYPES[dtype]).itemsize
    return (math.prod(shape) * bits + 7) // 8


def encode(array: Array, dtype: str) -> Array:
    """Return the bytes that a runtime expects for these values, as a flat array."""
    if dtype in PLAIN_TYPES:
        return np.ascontiguousarray(array, PLAIN_TYPES[dtype]).reshape(-1)
    flat = np.ascontiguousarray(array, np.float32).reshape(-1)
    if dtype == "BF16":
        bits = flat.view(np.uint32)
        return np.where(np.isnan(flat), 0x7FC0, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)
    values = code_values(dtype).astype(np.float64)
    finite = np.flatnonzero(np.isfinite(values))
    ordered = finite[np.argsort(values[finite])]
    codes = ordered[np.searchsorted((values[ordered][1:] + values[ordered][:-1]) / 2, flat)].astype(np.uint8)
    if NARROW_BITS[dtype] == 8:
        return np.where(np.isnan(flat), 255, codes).astype(np.uint8)
    codes = np.pad(codes, (0, len(codes) % 2))
    return np.asarray(codes[0::2] | codes[1::2] << 4)


def decode(raw: Array, shape: tuple[int, ...], dtype: str) -> Array:
    """Turn a runtime's bytes into an array of a plain NumPy type."""
    if dtype in PLAIN_TYPES:
        return raw.view(PLAIN_TYPES[dtype]).reshape(shape)
    if dtype == "BF16":
        return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if NARROW_BITS[dtype] == 4:
        raw = np.stack([raw & 15, raw >> 4], axis=1).reshape(-1)[: math.prod(shape)]
    return np.asarray(code_values(dtype)[raw].reshape(shape))


def read_host(address: int, size: int) -> Array:
    raw = np.empty(size, np.uint8)
    ctypes.memmove(raw.ctypes.data, address, size)
    return raw


class Cuda:
    """The few driver calls that running an engine takes, on the first visible GPU."""

    def __init__(self) -> None:
        try:
            self._driver = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise Stop(f"No NVIDIA driver is visible here: {error}") from error
        self.call("cuInit", 0)
        self._device = self._get(ctypes.c_int(), "cuDeviceGet", 0)
        self._allocations: list[int] = []
        self.capability = [self._get(ctypes.c_int(), "cuDeviceGetAttribute", which, self._device) for which in (75, 76)]

    def call(self, function: str, *arguments: Any, blame: type[Stop] = Stop) -> None:
        status = getattr(self._driver, function)(*arguments)
        if status:
            text = ctypes.c_char_p()
            self._driver.cuGetErrorString(status, ctypes.byref(text))
            raise blame(f"{function} failed with CUDA error {status}: {(text.value or b'unknown').decode()}")

    def _get(self, out: Any, function: str, *arguments: Any) -> Any:
        self.call(function, ctypes.byref(out), *arguments)
        return out.value

    def describe(self) -> Json:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name), self._device)
        major, minor = self.capability
        level = self._get(ctypes.c_int(), "cuDriverGetVersion")
        return {
            "gpu": name.value.decode(),
            "compute_capability": f"{major}.{minor}",
            "driver": driver_version(),
            "driver_cuda": f"{level // 1000}.{level % 1000 // 10}",
        }

    def activate(self) -> None:
        """Share TensorRT's context, and make the stream that all work goes through."""
        context = self._get(ctypes.c_void_p(), "cuDevicePrimaryCtxRetain", self._device)
        self.call("cuCtxSetCurrent", ctypes.c_void_p(context))
        self.stream: int = self._get(ctypes.c_void_p(), "cuStreamCreate", 0)

    def allocate(self, size: int, keep: bool = False) -> int:
        """Return zeroed memory, so that an output that is never written cannot pass for an earlier answer."""
        length = ctypes.c_size_t(max(size, 1))
        address: int = self._get(ctypes.c_uint64(), "cuMemAlloc_v2", length)
        if not keep:
            self._allocations.append(address)
        self.call("cuMemsetD8_v2", ctypes.c_uint64(address), 0, length)
        self.call("cuStreamSynchronize", None)
        return address

    def free_all(self) -> None:
        while self._allocations:
            self.call("cuMemFree_v2", ctypes.c_uint64(self._allocations.pop()))

    def upload(self, data: Array) -> int:
        address = self.allocate(data.nbytes)
        source = ctypes.c_void_p(data.ctypes.data)
        self.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), source, ctypes.c_size_t(data.nbytes))
        return address

    def download(self, address: int, size: int) -> Array:
        raw = np.empty(size, np.uint8)
        if size:
            target = ctypes.c_void_p(raw.ctypes.data)
            self.call("cuMemcpyDtoH_v2", target, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return raw

    def timed(self, enqueue: Callable[[], object]) -> float:
        """Run to completion, and return the milliseconds that the GPU took."""
        start, end = (ctypes.c_void_p(self._get(ctypes.c_void_p(), "cuEventCreate", 0)) for _ in range(2))
        self.call("cuEventRecord", start, ctypes.c_void_p(self.stream))
        enqueue()
        self.call("cuEventRecord", end, ctypes.c_void_p(self.stream), blame=Rejected)
        self.call("cuCtxSynchronize", blame=Rejected)
        elapsed_ms: float = self._get(ctypes.c_float(), "cuEventElapsedTime", start, end)
        for event in start, end:
            self.call("cuEventDestroy_v2", event)
        return elapsed_ms


def driver_version() -> str | None:
    with contextlib.suppress(OSError):
        nvml, text = ctypes.CDLL("libnvidia-ml.so.1"), ctypes.create_string_buffer(96)
        if nvml.nvmlInit_v2() == 0 and nvml.nvmlSystemGetDriverVersion(text, len(text)) == 0:
            return text.value.decode()
    return None


def is_before_10(module: Any) -> bool:
    return bool(module.__name__ == "tensorrt" and int(module.__version__.partition(".")[0]) < 10)


def describe_runtime(module: Any, product: str) -> Json:
    system = platform.system()
    with contextlib.suppress(OSError, IndexError):
        system = re.findall(r'^PRETTY_NAME="?([^"\n]+)', Path("/etc/os-release").read_text("utf-8"), re.MULTILINE)[0]
    cuda = None if product == "ort" else os.environ.get("CUDA_VERSION")
    package = "nvidia-cublas-cu{}" if is_before_10(module) else MODULES[product] + "-cu{}-libs"
    for major in ("13", "12", "11"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            importlib.metadata.distribution(package.format(major))
            cuda = major
    return {
        "version": module.__version__,
        "cuda": cuda,
        "python": platform.python_version(),
        "system": system,
        "machine": platform.machine(),
    }


def matches(pattern: str, name: str) -> bool:
    """Only * is special: layer names are full of brackets."""
    return fnmatch.fnmatchcase(name, re.sub(r"([?\[])", r"[\1]", pattern))


def make_logger(trt: Any, journal: Journal) -> Any:
    class Logger(trt.ILogger):  # type: ignore[misc]
        def log(self, severity: Any, message: str) -> None:
            journal.log(LEVELS[severity.name], message, "[TRT] ")

    return Logger()


def make_calibrator(trt: Any, scales: str) -> Any:
    """Return a calibrator that has a cache and no data. TensorRT reads a cache only through the kind that wrote it."""
    kind = scales.partition("\n")[0].rpartition("-")[2].replace("Calibration", "Calibrator")

    class Calibrator(member(trt, f"IInt8{kind}")):  # type: ignore[misc]
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: list[str]) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return scales.encode()

        def write_calibration_cache(self, written: Any) -> None:
            """The user's cache stays as it is."""

    return Calibrator()


def make_monitor(trt: Any, journal: Journal) -> Any:
    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.phases: dict[str, list[int]] = {}
            self.reported = self.fraction = 0.0

        def report(self) -> None:
            fraction, share, phase = 0.0, 1.0, None
            for name, (done, steps) in list(self.phases.items()):
                phase = name
                share /= max(steps, 1)
                fraction += done * share
            self.reported, self.fraction = time.monotonic(), min(max(fraction, self.fraction), 1.0)
            journal.event("progress", phase=phase, fraction=round(self.fraction, 3))

        def phase_start(self, phase: str, parent: str | None, steps: int) -> None:
            self.phases[phase] = [0, steps]
            self.report()

        def step_complete(self, phase: str, step: int) -> bool:
            self.phases.get(phase, [0, 0])[0] = step + 1
            if time.monotonic() - self.reported > 0.25:
                self.report()
            return True

        def phase_finish(self, phase: str) -> None:
            self.phases.pop(phase, None)
            self.report()

    return Monitor()


def make_allocator(trt: Any, cuda: Cuda) -> Any:
    class Allocator(trt.IOutputAllocator):  # type: ignore[misc]
        """Serves one output whose size depends on the data. TensorRT goes on using its memory in later batches."""

        def __init__(self) -> None:
            super().__init__()
            self.address, self.size = 0, -1
            self.shape: tuple[int, ...] | None = None
            self.fault: Stop | None = None

        def reallocate_output(self, name: str, memory: int, size: int, alignment: int) -> int:
            try:
                if size > self.size:
                    self.address, self.size = cuda.allocate(size, keep=True), size
            except Stop as fault:  # TensorRT would only print it.
                self.fault, self.address = fault, 0
            return self.address

        def reallocate_output_async(self, name: str, memory: int, size: int, alignment: int, stream: int) -> int:
            return self.reallocate_output(name, memory, size, alignment)

        def notify_shape(self, name: str, shape: Any) -> None:
            self.shape = tuple(shape)

    return Allocator()


def make_listener(trt: Any, cuda: Cuda, journal: Journal) -> Any:
    class Listener(trt.IDebugListener):  # type: ignore[misc]
        """Saves the first tensors that pass between the engine's kernels, with their values in memory order."""

        count = size = 0

        def process_debug_tensor(self, address: int, where: Any, kind: Any, dims: Any, name: str, stream: int) -> bool:
            with contextlib.suppress(Stop, KeyError, ValueError):  # A tensor that cannot be read is left out.
                shape = tuple(dims)
                size = byte_count(shape, kind.name)
                if self.size + size <= MAX_DEBUG_BYTES:
                    cuda.call("cuStreamSynchronize", ctypes.c_void_p(stream))
                    raw = (read_host if where == trt.TensorLocation.HOST else cuda.download)(address, size)
                    np.save(journal.result / f"debug-{self.count}.npy", decode(raw, shape, kind.name))
                    journal.event("debug_tensor", name=name)
                    self.count, self.size = self.count + 1, self.size + size
            return True

    return Listener()


def member(enum: Any, name: str) -> Any:
    if not hasattr(enum, name):
        raise Unsupported(f"This release has no {enum.__name__}.{name}.")
    return getattr(enum, name)


def is_dynamic(tensor: Any) -> bool:
    return bool(tensor.is_shape_tensor or -1 in tuple(tensor.shape))


def computes_numbers(layer: Any) -> bool:
    """Whether a layer gives real numbers, and has no part in working out a shape."""
    tensors = [layer.get_output(0) if layer.num_outputs else None, layer.get_input(0) if layer.num_inputs else None]
    if tensors[0] is None or tensors[0].dtype.name not in ("FLOAT", "HALF", "BF16"):
        return False
    return not any(tensor is not None and tensor.is_shape_tensor for tensor in tensors)


class Build:
    """Parses the model, applies the settings and builds the engine."""

    def __init__(self, trt: Any, logger: Any, job: Json, journal: Journal) -> None:
        self.trt, self.job, self.journal = trt, job, journal
        self.settings: Json = job["settings"]
        try:
            self.builder = trt.Builder(logger)
        except TypeError as error:  # This is how the bindings report that TensorRT made no builder.
            raise Stop(
                "TensorRT could not start its builder. It needs a GPU, and a driver that supports it."
            ) from error
        wanted = {"STRONGLY_TYPED": self.settings["strongly_typed"], "EXPLICIT_BATCH": is_before_10(trt)}
        flags = sum(1 << int(member(trt.NetworkDefinitionCreationFlag, name)) for name in wanted if wanted[name])
        self.network = self.builder.create_network(flags)
        self.config = self.builder.create_builder_config()
        self.parser = trt.OnnxParser(self.network, logger)

    def parse(self) -> None:
        flags = self.settings["parser_flags"]
        if self.settings["builder_flags"].get("VERSION_COMPATIBLE") and hasattr(self.trt, "OnnxParserFlag"):
            flags = {"NATIVE_INSTANCENORM": True, **flags}  # As in trtexec. From TensorRT 10 it is the default.
        for name, on in flags.items():
            flag = member(member(self.trt, "OnnxParserFlag"), name)
            (self.parser.set_flag if on else self.parser.clear_flag)(flag)
        if not self.parser.parse_from_file(self.job["model"]):
            for index in range(self.parser.num_errors):
                self.journal.log("E", str(self.parser.get_error(index)))
            raise Rejected("Failed to parse onnx file")
        require(self.network.num_outputs > 0, "Network must have at least one output")

    def configure(self, cuda: Cuda | None) -> None:
        trt, config, settings = self.trt, self.config, self.settings
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        for name, on in settings["builder_flags"].items():
            (config.set_flag if on else config.clear_flag)(member(trt.BuilderFlag, name))
        if settings.get("bf16_where_supported") and cuda and cuda.capability[0] >= 8 and not is_before_10(trt):
            config.set_flag(member(trt.BuilderFlag, "BF16"))
        for name, on in settings["preview_features"].items():
            config.set_preview_feature(member(trt.PreviewFeature, name), on)
        for name, size in settings["memory_pools"].items():
            config.set_memory_pool_limit(member(trt.MemoryPoolType, name), size)
        for name, on in settings["tactic_sources"].items():
            bit, sources = 1 << int(member(trt.TacticSource, name)), config.get_tactic_sources()
            if not config.set_tactic_sources(sources | bit if on else sources & ~bit):
                raise Unsupported(f"This release refuses to switch the tactic source {name}.")
        for name, value in settings["config"].items():
            member(type(config), name)
            setattr(config, name, member(type(getattr(config, name)), value) if isinstance(value, str) else value)
        if settings["build_route"]:
            member(type(config), "build_route")
            config.build_route = settings["build_route"]
        if settings.get("calibration_cache"):
            self.calibrator = config.int8_calibrator = make_calibrator(trt, settings["calibration_cache"])
        if settings.get("debug_tensors"):
            member(type(self.network), "mark_unfused_tensors_as_debug_tensors")(self.network)
        self._add_profiles()
        self._pin_layers()
        self._decompose_attentions()

    def _add_profiles(self) -> None:
        inputs = [self.network.get_input(index) for index in range(self.network.num_inputs)]
        outputs = [self.network.get_output(index) for index in range(self.network.num_outputs)]
        free = list(filter(is_dynamic, inputs))
        # An output whose size depends on the data needs a profile too, even an empty one.
        for ranges in (self.settings["profiles"] or [{}]) if free or any(map(is_dynamic, outputs)) else []:
            profile = self.builder.create_optimization_profile()
            for tensor in free:
                if tensor.name not in ranges:
                    raise Stop(f"TensorRT wants a range for the input {tensor.name}, and none was planned.")
                bounds = [ranges[tensor.name][bound] for bound in ("min", "opt", "max")]
                (profile.set_shape_input if tensor.is_shape_tensor else profile.set_shape)(tensor.name, *bounds)
            require(self.config.add_optimization_profile(profile) >= 0, "The optimization profile was refused")

    def _layers(self) -> list[Any]:
        return [self.network.get_layer(index) for index in range(self.network.num_layers)]

    def _choose(self, wishes: Json, what: str) -> list[tuple[Any, Any]]:
        """Pair layers with their wish. As in trtexec, a pattern passes over layers that compute no real numbers."""
        chosen, used = [], set()
        for layer in self._layers() if wishes else []:
            patterns = [pattern for pattern in wishes if matches(pattern, layer.name)]
            if layer.name in wishes or (patterns and computes_numbers(layer)):
                pattern = layer.name if layer.name in wishes else sorted(patterns, key=len)[-1]
                used.add(pattern)
                chosen.append((layer, wishes[pattern]))
        for pattern in sorted(set(wishes) - used):
            self.journal.warn(f"No layer takes the {what} given for {pattern}.")
        return chosen

    def _pin_layers(self) -> None:
        for layer, name in self._choose(self.settings["layer_precisions"], "precision"):
            member(type(layer), "precision")
            layer.precision = member(self.trt.DataType, name)
        for layer, names in self._choose(self.settings["layer_output_types"], "output type"):
            member(type(layer), "set_output_type")
            for index in range(layer.num_outputs):
                layer.set_output_type(index, member(self.trt.DataType, names[min(index, len(names) - 1)]))

    def _decompose_attentions(self) -> None:
        for pattern in self.settings["decomposable_attentions"]:
            kind, found = member(self.trt.LayerType, "ATTENTION_INPUT"), False
            for layer in self._layers():
                if layer.type == kind:
                    layer.__class__ = self.trt.IAttentionInputLayer
                    attention = layer.attention
                    if matches(pattern, attention.name):
                        attention.decomposable = found = True
            if not found:
                self.journal.warn(f"No attention is named {pattern}.")

    def _read_back(self) -> None:
        config = self.config
        flags = [name for name, flag in self.trt.BuilderFlag.__members__.items() if config.get_flag(flag)]
        self.journal.event(
            "configured",
            builder_flags=flags,
            optimization_level=getattr(config, "builder_optimization_level", None),
            workspace_bytes=config.get_memory_pool_limit(self.trt.MemoryPoolType.WORKSPACE),
            build_route=getattr(config, "build_route", None),
            all_build_routes=getattr(config, "all_build_routes", None),
        )

    def build(self) -> Path:
        config, result, cache = self.config, self.journal.result, None
        if self.settings["timing_cache"]:
            earlier = self.job.get("timing_cache_file")
            cache = config.create_timing_cache(Path(earlier).read_bytes() if earlier else b"")
            if cache is None or not config.set_timing_cache(cache, False):
                cache = None
                self.journal.warn("The timing cache was refused, so this build does without.")
        self._read_back()
        if hasattr(self.trt, "IProgressMonitor"):
            self.monitor = config.progress_monitor = make_monitor(self.trt, self.journal)
        started = time.monotonic()
        plan = require(self.builder.build_serialized_network(self.network, config), "Building engine failed")
        seconds = time.monotonic() - started
        (result / "engine.plan").write_bytes(plan)
        if cache is not None:
            (result / "timing.cache").write_bytes(cache.serialize())
        self.journal.event("built", build_s=round(seconds, 3), engine_bytes=plan.nbytes)
        self.journal.log("I", f"Engine built in {seconds:.2f} s, {plan.nbytes} bytes")
        return result / "engine.plan"


class Session:
    """A loaded engine."""

    def __init__(self, trt: Any, logger: Any, cuda: Cuda, plan: Path, job: Json) -> None:
        self.trt, self.cuda = trt, cuda
        self.runtime = trt.Runtime(logger)
        if job["settings"]["builder_flags"].get("VERSION_COMPATIBLE"):
            self.runtime.engine_host_code_allowed = True
        engine = require(self.runtime.deserialize_cuda_engine(plan.read_bytes()), "Engine deserialization failed")
        context = require(engine.create_execution_context(), "Unable to create the execution context")
        if job["profile"]:
            require(context.set_optimization_profile_async(job["profile"], cuda.stream), "The profile was refused")
        self.engine, self.context = engine, context
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self.inputs = [name for name in names if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT]
        self.outputs = [name for name in names if name not in self.inputs]
        self.host_buffers: list[Array] = []
        self.allocators: Json = {}

    def layers(self) -> str:
        inspector = self.engine.create_engine_inspector()
        return str(inspector.get_engine_information(self.trt.LayerInformationFormat.JSON))

    def record_debug_tensors(self, journal: Journal, feeds: dict[str, Array]) -> None:
        self.listener = make_listener(self.trt, self.cuda, journal)
        require(self.context.set_debug_listener(self.listener), "The debug listener was refused")
        self.context.unfused_tensors_debug_state = True
        self.infer(feeds)

    def _dtype(self, name: str) -> str:
        return str(self.engine.get_tensor_dtype(name).name)

    def _on_host(self, name: str) -> bool:
        return bool(self.engine.get_tensor_location(name) == self.trt.TensorLocation.HOST)

    def _bind(self, name: str, data: Array) -> int:
        if self._on_host(name):
            self.host_buffers.append(data)
        address: int = data.ctypes.data if self._on_host(name) else self.cuda.upload(data)
        require(self.context.set_tensor_address(name, address), f"The address of {name} was refused")
        return address

    def enqueue(self) -> None:
        with refusals():
            accepted = self.context.execute_async_v3(self.cuda.stream)
        for allocator in self.allocators.values():
            if allocator.fault:
                raise allocator.fault
        require(accepted, "Inference failed")

    def infer(self, feeds: dict[str, Array]) -> dict[str, Array]:
        context = self.context
        self.cuda.free_all()
        for name in self.inputs:
            if -1 in tuple(self.engine.get_tensor_shape(name)):
                with refusals():
                    require(context.set_input_shape(name, feeds[name].shape), f"The shape of {name} was refused")
            elif feeds[name].size != math.prod(self.engine.get_tensor_shape(name)):
                raise Stop(f"The input {name} has the shape {feeds[name].shape}, which does not fit the engine.")
            self._bind(name, encode(feeds[name], self._dtype(name)))
        with refusals():
            if unknown := context.infer_shapes():
                raise Rejected(f"Shapes could not be worked out for {', '.join(unknown)}")
            shapes = {name: tuple(context.get_tensor_shape(name)) for name in self.outputs}

        placed: dict[str, tuple[int, tuple[int, ...]]] = {}
        for name, shape in shapes.items():
            if name in self.allocators:
                continue
            if -1 in shape:
                allocator = make_allocator(self.trt, self.cuda)
                require(context.set_output_allocator(name, allocator), f"The allocator of {name} was refused")
                self.allocators[name] = allocator
            else:
                placed[name] = self._bind(name, np.zeros(byte_count(shape, self._dtype(name)), np.uint8)), shape
        self.cuda.timed(self.enqueue)

        for name, allocator in self.allocators.items():
            placed[name] = allocator.address, require(allocator.shape, f"No shape was reported for {name}")
        outputs = {}
        for name in self.outputs:
            (address, shape), dtype = placed[name], self._dtype(name)
            read = read_host if self._on_host(name) else self.cuda.download
            outputs[name] = decode(read(address, byte_count(shape, dtype)), shape, dtype)
        return outputs

    def latencies_ms(self) -> list[float]:
        """Time the last batch again, without copies to or from the host."""
        deadline = time.monotonic() + TIMING_BUDGET_S
        times: list[float] = []
        while len(times) < WARM_UP_RUNS + TIMED_RUNS and (len(times) < 2 * WARM_UP_RUNS or time.monotonic() < deadline):
            times.append(self.cuda.timed(self.enqueue))
        return times[WARM_UP_RUNS:]


def look_up(pixels: Array, levels: Array) -> Array:
    """Make a picture's tensor from its 8-bit pixels. `levels` has the same axes, and then one for the 256 values."""
    tensor = np.empty(pixels.shape, levels.dtype)
    for channel in np.ndindex(*levels.shape[:-1]):
        part = tuple(at if levels.shape[axis] > 1 else slice(None) for axis, at in enumerate(channel))
        # In strips, the indices stay in the processor's cache. Any other mode would copy the output.
        for strip, out in zip(*(np.array_split(array[part], 8, axis=-2) for array in (pixels, tensor))):
            levels[channel].take(strip, out=out, mode="clip")
    return tensor


def load_input(path: Path | str) -> Array:
    """Read an .npy file, or a file that has the pixels and levels of a picture as two such arrays in a row."""
    with Path(path).open("rb") as file:
        array: Array = np.load(file)
        return look_up(array, np.load(file)) if Path(path).suffix == PIXELS else array


def load_feeds(files: dict[str, str]) -> dict[str, Array]:
    return {name: load_input(file) for name, file in files.items()}


def run_batches(job: Json, journal: Journal, infer: Callable[[dict[str, Array]], dict[str, Array]]) -> None:
    journal.stage("run")
    for index, files in enumerate(job["batches"]):
        journal.save_outputs(index, infer(load_feeds(files)))
        journal.event("progress", phase="Running", fraction=round((index + 1) / len(job["batches"]), 3))


def check_repeats(
    journal: Journal, infer: Callable[[dict[str, Array]], dict[str, Array]], files: Json, at: int
) -> None:
    """Run a batch again, and warn if it gives other values than those that were saved, as a race in a kernel does."""
    feeds = load_feeds(files)
    for _ in range(REPEATS):
        for index, (name, again) in enumerate(infer(feeds).items()):
            saved = np.load(journal.result / "outputs" / str(at) / f"{index}.npy", mmap_mode="r")
            if np.array_equal(saved, again):
                continue
            old, new = (np.where(np.isfinite(array), array, 0).astype(np.float64) for array in (saved, again))
            if old.shape != new.shape or np.linalg.norm(new - old) > MAX_REPEAT_DIFFERENCE * np.linalg.norm(old):
                journal.warn(
                    f"The engine gave other values for {name} when it ran the same input again, "
                    "so its verdict may change from run to run."
                )
                return


def load_plugin(trt: Any, name: str, path: str) -> None:
    """A library registers its plugins when it is opened, or else offers them to the registry."""
    try:
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    except OSError as error:
        reason = str(error).replace(f"{path}: ", "", 1)
        raise Stop(f"The plugin library {name} cannot be loaded ({reason}). Build it for this runner.") from error
    if hasattr(library, "getCreators") or (is_before_10(trt) and hasattr(library, "setLoggerFinder")):
        registry = trt.get_plugin_registry()
        member(type(registry), "load_library")
        registry.load_library(path)


def run_tensorrt(trt: Any, job: Json, journal: Journal) -> None:
    if job.get("takes_turns"):
        journal.wait_for("may-start", "Waiting for the GPU")
    cuda = None
    try:
        cuda = Cuda()
        journal.event("observed", **cuda.describe())
    except Stop:
        if job["batches"]:
            raise
    logger = make_logger(trt, journal)
    trt.init_libnvinfer_plugins(logger, "")
    for name, file in zip(job["settings"]["plugins"], job["plugin_files"]):
        load_plugin(trt, name, str(Path(file).resolve()))

    if job["engine"]:
        plan = Path(job["engine"])
    else:
        build = Build(trt, logger, job, journal)
        with refusals():
            journal.stage("parse")
            build.parse()
            journal.stage("build")
            build.configure(cuda)
            plan = build.build()
    if cuda is None or not job["batches"]:
        return

    journal.stage("load")
    cuda.activate()
    plan = Path.cwd() / plan
    with refusals(), in_root_folder():
        session = Session(trt, logger, cuda, plan, job)
    if job["settings"].get("debug_tensors"):
        session.context.unfused_tensors_debug_state = False
    run_batches(job, journal, session.infer)
    (journal.result / "layers.json").write_text(session.layers(), encoding="utf-8")
    if job["settings"].get("debug_tensors"):  # Such an engine is not timed, since it is not the one that is deployed.
        session.record_debug_tensors(journal, load_feeds(job["batches"][0]))
        return
    check_repeats(journal, session.infer, job["batches"][-1], len(job["batches"]) - 1)
    if job.get("takes_turns"):
        journal.wait_for("may-time", "Waiting to be timed")
    journal.event("latency", ms=[round(ms, 4) for ms in session.latencies_ms()])
    journal.event("progress", phase="Finishing", fraction=None)


ORT_FLOAT_TYPES = {"tensor(float16)": "float16", "tensor(float)": "float32", "tensor(double)": "float64"}
ORT_NARROW_TYPES = {"tensor(bfloat16)": ("BF16", 16), "tensor(float8e4m3fn)": ("FP8", 17)}


def run_onnxruntime(ort: Any, job: Json, journal: Journal) -> None:
    def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise Rejected(str(error)) from error

    def wrap(array: Array, onnx_type: str) -> Any:
        if onnx_type not in ORT_NARROW_TYPES:
            return ort.OrtValue.ortvalue_from_numpy(np.asarray(array, ORT_FLOAT_TYPES.get(onnx_type), order="C"))
        dtype, number = ORT_NARROW_TYPES[onnx_type]
        return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(encode(array, dtype).reshape(array.shape), number)

    def unwrap(value: Any) -> Array:
        if value.data_type() not in ORT_NARROW_TYPES:
            return np.array(value.numpy())
        dtype, shape = ORT_NARROW_TYPES[value.data_type()][0], tuple(value.shape())
        return decode(read_host(value.data_ptr(), byte_count(shape, dtype)), shape, dtype)

    def infer(feeds: dict[str, Array]) -> dict[str, Array]:
        values = {declared.name: wrap(feeds[declared.name], declared.type) for declared in session.get_inputs()}
        started = time.perf_counter()
        results = attempt(session.run_with_ort_values, names, values)
        times_ms.append(round(1000 * (time.perf_counter() - started), 4))
        return {name: unwrap(value) for name, value in zip(names, results)}

    options = ort.SessionOptions()
    # Fused integer kernels saturate on some processors. A reference must compute Q/DQ as written.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    journal.stage("load")
    session = attempt(ort.InferenceSession, job["model"], options, ["CPUExecutionProvider"])
    names = [declared.name for declared in session.get_outputs()]
    times_ms: list[float] = []
    if job["batches"]:
        run_batches(job, journal, infer)
        journal.event("latency", ms=times_ms[-TIMED_RUNS:])


class Symbol(ctypes.Structure):
    """What dladdr knows of an address."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("start", ctypes.c_size_t),
    )


class Backtrace:
    """Prints the native calls that led to a crash, after faulthandler has printed the Python ones. It needs glibc."""

    SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)
    PYTHON = re.compile(r"(lib)?python|_ctypes|libffi")
    SYSTEM = re.compile(r"libc[.-]|libpthread|linux-vdso|\?")
    STACK_BYTES = 1 << 20

    def __init__(self) -> None:
        self._libc, self._frames = ctypes.CDLL(None), (ctypes.c_size_t * 100)()
        self._calls()  # The first use loads a library, which is not safe after a crash.
        self._handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(self._report)
        for number in self.SIGNALS:
            self._libc.signal(number, self._handler)
        faulthandler.enable()  # It passes the signal on to our handler, on a stack that is too small for Python.
        self._stack = ctypes.create_string_buffer(self.STACK_BYTES)
        self._libc.sigaltstack((ctypes.c_size_t * 3)(ctypes.addressof(self._stack), 0, self.STACK_BYTES), None)

    def _calls(self) -> list[str]:
        calls = []
        for address in self._frames[: self._libc.backtrace(self._frames, len(self._frames))]:
            found = Symbol()
            self._libc.dladdr(ctypes.c_size_t(address), ctypes.byref(found))
            file = os.fsdecode(found.file or b"?").rpartition("/")[2]
            calls.append(f"{file}+{address - found.base:#x} {os.fsdecode(found.name or b'')}".rstrip())
        return calls

    def _report(self, number: int) -> None:
        self._libc.signal(number, None)
        try:
            calls = itertools.dropwhile(lambda call: self.PYTHON.match(call) or self.SYSTEM.match(call), self._calls())
            native = itertools.takewhile(lambda call: not self.PYTHON.match(call), calls)
            if lines := "".join(f"  #{depth} {call}\n" for depth, call in enumerate(native)):
                os.write(2, f"\nNative backtrace (most recent call first):\n{lines}".encode(errors="replace"))
        finally:
            signal.raise_signal(number)  # It arrives when this handler returns.


def main(folder: str) -> int:
    os.chdir(folder)
    job = json.loads(Path("job.json").read_text(encoding="utf-8"))
    result = Path("result")
    result.mkdir(exist_ok=True)
    journal = Journal(result)
    try:
        journal.stage("setup")
        os.environ.update(job["settings"]["environment"])
        if not importlib.util.find_spec("numpy"):
            raise Stop("This Python has no NumPy. Install numpy beside the runtime.")
        module = importlib.import_module(MODULES[job["product"]])
        journal.event("observed", **describe_runtime(module, job["product"]))
        journal.log("I", f"{module.__name__} version: {module.__version__}")
        (run_onnxruntime if job["product"] == "ort" else run_tensorrt)(module, job, journal)
    except Stop as stop:
        journal.log("E", str(stop))
        journal.event(stop.event, message=str(stop))
        return 1
    except Exception as error:
        traceback.print_exc()
        journal.event("fault", message=f"{type(error).__name__}: {error}")
        return 1
    journal.event("done")
    return 0


if __name__ == "__main__":
    # From Python 3.14, faulthandler prints the native calls itself.
    if platform.libc_ver()[0] == "glibc" and not hasattr(faulthandler, "dump_c_stack"):
        backtrace = Backtrace()
    faulthandler.enable()
    status = main(sys.argv[1] if len(sys.argv) > 1 else ".")
    sys.stderr.flush()
    # The order in which Python tears TensorRT's objects down can crash a process whose work is done.
    os._exit(status)
