import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import Refused
from core.flags import table
from core.flags.parse import FlagSet, merge, parse_flags, shape_hints, sweep, with_options
from core.flags.table import DROPPED, FLAGS, REFUSED
from core.flags.words import split_flag_sets
from core.models.info import ModelInfo, TensorInfo
from tests.paths import ROOT

MODEL = ModelInfo(inputs=(TensorInfo(name="images", dtype="float32", shape=("batch", 3, 640, 640)),), outputs=())
PROFILE = "--minShapes=images:1x3x640x640 --optShapes=images:16x3x640x640 --maxShapes=images:16x3x640x640"
DFINE_BUILD = r"""/usr/src/tensorrt/bin/trtexec \
--onnx=dfine_n_coco_ds.onnx \
--saveEngine=/tmp/n_$TAG.engine \
--minShapes=images:1x3x640x640 \
--optShapes=images:16x3x640x640 \
--maxShapes=images:16x3x640x640 \
$@ --skipInference"""
DFINE_RUN = r"""/usr/src/tensorrt/bin/trtexec \
--loadEngine=/tmp/n_fp16.engine \
--shapes=images:1x3x640x640 \
--loadInputs=images:input_1x3x640x640.bin \
--exportOutput=/tmp/n_out_fp16.json \
--iterations=1 --warmUp=0 --duration=0"""


def dfine_build(flag):
    return DFINE_BUILD.replace("$TAG", "x").replace("$@", flag)


@pytest.mark.parametrize("flag", ["--noTF32", "", "--fp16"])
def test_the_dfine_build_command_pastes(flag):
    flags = parse_flags(dfine_build(flag))
    assert flags.text == f"{flag} {PROFILE} --skipInference".strip()
    assert flags.skip_inference
    assert shape_hints(flags, MODEL) == {"images": (16, 3, 640, 640)}
    assert not flags.warnings


def test_the_dfine_run_command_pastes_and_every_dropped_flag_is_noted():
    flags = parse_flags(DFINE_RUN)
    assert flags.text == "--shapes=images:1x3x640x640"
    for name in ("loadEngine", "loadInputs", "exportOutput", "iterations", "warmUp", "duration"):
        assert f"--{name}" in " ".join(flags.notes)


def test_a_build_and_a_run_command_together_make_one_set_that_runs():
    flags = parse_flags(dfine_build("--fp16") + "\n" + DFINE_RUN)
    assert flags.text == f"--fp16 {PROFILE} --shapes=images:1x3x640x640"
    assert shape_hints(flags, MODEL) == {"images": (1, 3, 640, 640)}


@pytest.mark.parametrize(
    ("pasted", "canonical"),
    [
        ("", ""),
        ("default", ""),
        ("trtexec --verbose --stronglyTyped --onnx=models/attn_export/1attn_attention_opset23.onnx", "--stronglyTyped"),
        ("&&&& FAILED TensorRT.trtexec [TensorRT v101401] [b48] # trtexec --fp16 --onnx=a b.x", "--fp16"),
        ("`–noTF32` —fp16 –-bf16", "--noTF32 --fp16 --bf16"),
        ("--shapes=“‘input:0’:1×3”", "--shapes=input:0:1x3"),
        ("$ trtexec --fp16 > $LOG 2>&1 &", "--fp16"),
        ("trtexec --fp16 2>&1 | tee -a log # --bf16", "--fp16"),
        ("trtexec --onnx=<model> --fp16", "--fp16"),
        ("# /usr/bin/trtexec --fp16\n", "--fp16"),
        ("# build it\n# trtexec --fp16", "--fp16"),
        ("# build it trtexec --fp16 | tee log trtexec --loadEngine=e --shapes=x:2", "--fp16 --shapes=x:2"),
        ("# trtexec --bf16\ntrtexec --fp16\n# trtexec --noTF32", "--fp16"),
        ("!trtexec \\--fp16 \\--vc\ndone", "--fp16 --versionCompatible"),
        ("NVIDIA_TF32_OVERRIDE=0 --fp16", "--noTF32 --fp16"),
        ("C:\\Program Files\\trtexec.exe ^\r\n --onnx=C:\\a.onnx ^\r\n --fp16", "--fp16"),
        ("trtexec \\ --fp16 \\ --vc", "--fp16 --versionCompatible"),
        ("docker run --rm --gpus all image trtexec --fp16", "--fp16"),
        ("NVIDIA_TF32_OVERRIDE=0 tensorrt_rtx", "--noTF32"),
        ("--setBuildRoute=–b=off -a:x=1 --fp16", "--fp16 --setBuildRoute='-a:x=1 -b=off'"),
        ("--tacticSources=-cudnn,+cublasLt", "--tacticSources=+CUBLAS_LT,-CUDNN"),
        ("--memPoolSize=workspace:8192", "--memPoolSize=workspace:8G"),
        ("--memPoolSize=workspace:0.5g", "--memPoolSize=workspace:512M"),
        ("--shapes=b:scalar, a:1x2", "--shapes=a:1x2,b:scalar"),
        ("--decomposableAttentions=\\*", "--decomposableAttentions='*'"),
        ("--timingCacheFile=../../etc/x.cache", "--timingCacheFile=x.cache"),
        ("--staticPlugins=/opt/b.so --dynamicPlugins=./a.so", "--plugins=a.so,b.so"),
        ("--profile=1 --optShapes=x:2 --profile=0 --optShapes=x:1",
         "--profile=0 --optShapes=x:1 --profile=1 --optShapes=x:2"),
    ],
)  # fmt: skip
def test_text_is_read_as_people_paste_it(pasted, canonical):
    assert parse_flags(pasted).text == canonical


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DFINE_BUILD, r"\$@"),
        ("trtexec --verbose $MORE", r"\$MORE"),
        ('__LUNOWUD="-peep:fc_h_fusion=off" trtexec --onnx=m.onnx', "__LUNOWUD changes the engine"),
        ("docker run -e __LUNOWUD=-a=b image trtexec --onnx=m.onnx", "__LUNOWUD changes the engine"),
        ("./mytool --onnx=m.onnx --fp16\ntrtexec --loadEngine=e", "--fp16 is not part of a trtexec command"),
        ("[01/02/2026-09:00:00] [I] Precision: FP32+FP16", "a log without its command"),
        ("polygraphy run m.onnx --trt --fp16 --onnxrt", "Type `--noTF32 --fp16`.$"),
        (
            "polygraphy convert m.onnx --tf32 --trt-opt-shapes x:[2,3] y:[2] --pool-limit workspace:1G",
            "Type `--optShapes=x:2x3,y:2`. That leaves out --pool-limit",
        ),
        (
            "trtexec --int8 --calibProfile=1 --useDLACore=0 --allowGPUFallback --inputIOFormats=int8:dla_hwc4",
            "--calibProfile cannot.*--useDLACore, --allowGPUFallback cannot.*--inputIOFormats cannot.*trtexec.sh",
        ),
        ("--outputIOFormats=fp32:chw,fp16:chw", "--outputIOFormats cannot"),
        ('--shapes="x:${N}x3"', r"\$\{N\}"),
        ("--fp61", "Did you mean --fp16"),
        ("--notf32", "Did you mean --noTF32"),
        ("fp16", "Did you mean --fp16"),
        ("--fp16 banana", "banana is not a flag"),
        ("--verbose banana", "banana is not a flag"),
        ("--onnx=m.onnx fp16", "Did you mean --fp16"),
        ("--onnx=m.onnx -quantize_ppg=off", "--setBuildRoute=-quantize_ppg=off"),
        ("-quantize_ppg=off", "--setBuildRoute=-quantize_ppg=off"),
        ("trtexec --onnx=a --fp16\ntrtexec --onnx=a --noTF32", "several build commands"),
        ("--workspace=4G", "a number of MiB"),
        ("--optShapesCalib=x:1", "does not run TensorRT's calibrator"),
        ("--builderOptimizationLevel=9", "from -1 to 5, and got 9"),
        ("--shapes", "images:1x3x640x640, and got nothing"),
        ("--shapes=1x3", "entries such as"),
        ("--shapes=x:1xN", "dimensions joined by x"),
        ("--sparsity=force", "one of disable, enable"),
        ("--memPoolSize=dlaSRAM:1", "one of workspace"),
        ("--tacticSources=CUDNN", r"\+ or -"),
        ("--timingCacheFile=..", "a name made of"),
        ("--shapes='x:1", "never closed"),
        ("--profile=1 --optShapes=x:1", "--profile=0 has no shapes"),
        ("--fp16 " * 10_000, "the limit is"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text_is_refused_with_advice(text, message):
    with pytest.raises(Refused, match=message):
        parse_flags(text)


@pytest.mark.parametrize(
    ("text", "canonical", "warning"),
    [
        ("--memPoolSize=workspace:4096MiB", "--memPoolSize=workspace:4K", "4,096 bytes"),
        ("--memPoolSize=workspace:4GB", "--memPoolSize=workspace:4B", "want 4G"),
        ("--fp16=false", "--fp16", "turns it on"),
        ("--int8", "--int8", "Q/DQ"),
        ("LD_PRELOAD=a.so trtexec --fp16", "--fp16", "LD_PRELOAD is not set"),
        ("python export.py --fp16 && trtexec --onnx=m.onnx", "", "--fp16 stands before"),
        ("--stronglyTyped --fp16", "--fp16 --stronglyTyped", "--convertGraph"),
        ("--layerPrecisions=a:fp32", "--layerPrecisions=a:fp32", "--precisionConstraints"),
        ("--maxTactics 4", "--maxTactics=4", "no space"),
        ("--maxTactics=3 --maxTactics=4", "--maxTactics=4", "twice"),
    ],
)
def test_traps_keep_trtexecs_meaning_and_draw_a_warning(text, canonical, warning):
    flags = parse_flags(text)
    assert flags == parse_flags(canonical)
    assert warning in " ".join(flags.warnings)


RUNNING = "&&&& RUNNING TensorRT.trtexec [TensorRT v100800] [b43] # "
LOG = "[01/02/2026-09:00:00] [I] TF32 is enabled by default. Add --noTF32 flag\nIt's a line with no stamp\n"
BUILD = "trtexec --onnx=m.onnx --saveEngine=e --fp16"


@pytest.mark.parametrize(
    ("pasted", "canonical"),
    [
        (f"C:\\trt\\bin>{BUILD}\r\n{RUNNING}trtexec.exe --loadEngine=e --shapes=x:1", "--fp16 --shapes=x:1"),
        (f"PS C:\\My models> .\\{BUILD}\nPS C:\\My models> trtexec --loadEngine=e --shapes=x:1", "--fp16 --shapes=x:1"),
        ("C:\\trt\\trtexec.exe --fp16 ^\r\n --noTF32 > log.txt", "--noTF32 --fp16"),
        (f"root@box:/w# {BUILD}\n{RUNNING}{BUILD}", "--fp16"),
        (f"(env) me@box:~$ {BUILD}\n{RUNNING}{BUILD}\n{LOG}{RUNNING.replace('RUNNING', 'FAILED')}{BUILD}", "--fp16"),
        (f"[root@box w]# {BUILD}\n{LOG}[root@box w]# trtexec --loadEngine=e --shapes=x:1\n", "--fp16 --shapes=x:1"),
        (f"{RUNNING}./{BUILD}\n{LOG}", "--fp16"),
        ("['C:/my tools/trtexec', '--onnx=m.onnx', '--device=0', '--fp16']", "--fp16"),
        ("Command '['trtexec', '--onnx=m.onnx', '--fp16']' returned non-zero exit status 1.", "--fp16"),
        ('subprocess.run([\n  "trtexec",\n  "--fp16",\n], check=True)', "--fp16"),
        ("tensorrt_rtx --onnx=m.onnx --useGpu --skipInference", "--skipInference"),
        ("$TRT/bin/trtexec \\\n --onnx=$M \\\n # --bf16 \\\n --fp16\n\n # --inputIOFormats \\", "--fp16"),
        ("trtexec --inputIOFormats=fp32:chw,fp32:chw --outputIOFormats=fp32:chw", ""),
        ("trtexec --workspace=512 --fp16", "--fp16 --memPoolSize=workspace:512M"),
    ],
    ids=lambda value: value[:30],
)
def test_what_people_copy_from_a_terminal_or_a_script_is_one_flag_set(pasted, canonical):
    for text in pasted, *split_flag_sets(pasted):
        assert (parse_flags(text).text, parse_flags(text).warnings) == (canonical, ())
    assert len(split_flag_sets(pasted)) == 1


def test_among_several_sets_a_run_command_stays_with_its_build():
    text = (
        "--noTF32\r\n\n# half\ntrtexec --onnx=a \\ \n --saveEngine=e --fp16 --skipInference\n\n"
        "trtexec --loadEngine=e \\\n --shapes=x:2\ndone\ndefault"
    )
    assert [parse_flags(one).text for one in split_flag_sets(text)] == ["--noTF32", "--fp16 --shapes=x:2", ""]


def test_later_flags_win_a_merge():
    assert merge("--fp16 --maxTactics=1", "--maxTactics=2 --noTF32") == "--noTF32 --fp16 --maxTactics=2"


def test_a_sweep_varies_one_flag():
    assert sweep("--fp16 --maxTactics=9", "--maxTactics", [1, "01", 0]) == [
        "--fp16 --maxTactics=1",
        "--fp16 --maxTactics=0",
    ]
    assert sweep("--noTF32", "noTF32", ["on", "off"]) == ["--noTF32", ""]
    with pytest.raises(Refused, match="on or off"):
        sweep("", "fp16", ["maybe"])


def test_a_form_and_a_sweep_refuse_a_unit_that_would_silently_mean_bytes():
    with pytest.raises(Refused, match="want 4096M"):
        with_options({"memPoolSize": "workspace:4096MiB"})
    with pytest.raises(Refused, match="want 8G"):
        sweep("", "memPoolSize", ["workspace:1G", "workspace:8GB"])


def test_a_form_leaves_out_empty_fields_and_keeps_zero():
    fields = {"fp16": True, "bf16": False, "shapes": "", "maxTactics": None, "builderOptimizationLevel": 0}
    assert with_options(fields) == "--fp16 --builderOptimizationLevel=0"


def test_each_flag_has_one_fate_and_a_line_in_the_manual():
    manual = (ROOT / "docs" / "flags.md").read_text()
    assert not FLAGS.keys() & (DROPPED.keys() | REFUSED.keys())
    assert [name for name in FLAGS if f"`--{name}" not in manual] == []


def test_each_example_is_canonical():
    for flag in FLAGS.values():
        if flag.kind == "text":
            assert parse_flags(flag.text(flag.example)).options == {flag.name: flag.example}


def joined(entries, separator=","):
    return st.lists(entries, min_size=1, max_size=3).map(separator.join)


def keyed(keys, values):
    return joined(st.tuples(keys, values).map(":".join))


def signed(names):
    return joined(st.tuples(st.sampled_from("+-"), st.sampled_from(list(names))).map("".join))


NAMES = st.from_regex(r"[a-z/_é(][a-zA-Z0-9/:._ $#|;>&'\"()\[\]-]{0,8}[a-z0-9]\*?", fullmatch=True)
SHAPES = keyed(NAMES, joined(st.integers(-1, 999).map(str), "x") | st.just("scalar"))
TYPES = st.sampled_from(["fp32", "FP16", "int8"])
TEXTS = dict.fromkeys((*table.BOUND_FLAGS, "shapes"), SHAPES) | {
    "keepFP32": joined(NAMES),
    "decomposableAttentions": joined(NAMES),
    "layerPrecisions": keyed(NAMES, TYPES),
    "layerOutputTypes": keyed(NAMES, joined(TYPES, "+")),
    "tacticSources": signed(table.LIBRARY_SOURCES + table.CONVOLUTION_SOURCES),
    "preview": signed(table.PREVIEWS),
    "setBuildRoute": joined(st.from_regex(r"-[a-z][a-z_:]{0,6}=(on|off|[0-3])", fullmatch=True), " "),
    "calib": st.sampled_from(["a", "/x/b.cache"]),
    "timingCacheFile": st.sampled_from(["a", "/x/b.cache", "trtexec"]),
    "plugins": joined(st.sampled_from(["a", "/x/libb.so"])),
    "memPoolSize": keyed(
        st.sampled_from(["workspace", "tacticSharedMem"]), st.from_regex(r"[0-9]{1,5}(\.5)?[BKMG]?", fullmatch=True)
    ),
}


def field(flag):
    if flag.kind == "number":
        return st.integers(*flag.bounds)
    if flag.kind == "choice":
        return st.sampled_from(flag.choices)
    return st.just(True) if flag.kind == "switch" else TEXTS[flag.name]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.fixed_dictionaries({}, optional={name: field(flag) for name, flag in FLAGS.items()}),
    st.lists(SHAPES, max_size=2),
)
def test_flags_to_text_to_flags_is_the_identity(fields, more):
    options = {name: value is True or FLAGS[name].read(str(value)) for name, value in fields.items()}
    profiles = tuple({"optShapes": FLAGS["optShapes"].read(shapes)} for shapes in more if "optShapes" in options)
    flags = FlagSet(options=options, more_profiles=profiles)
    again = parse_flags(flags.text)
    assert (again.options, again.more_profiles) == (options, profiles)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*(f" --{name}" for name in FLAGS), *"=,:x1*'\"\\ $>|-–\n²", " --profile", "workspace:"]))
)
def test_any_text_is_read_or_refused(pieces):
    try:
        flags = parse_flags("".join(pieces))
    except Refused:
        return
    assert parse_flags(flags.text).options == flags.options
