"""A marker is planted in each place that holds a user's text. None may be in what leaves that place out."""

import re
import zipfile

import onnx
import pytest
from PIL import Image, PngImagePlugin

from core.comparisons.imported import ResultFile
from core.exports.export import export
from core.records import Conclusion, View
from core.sharing import links
from core.store.tables import shares
from core.verdicts.judge import judge
from tests.rigs.bundles import DETECTIONS
from tests.rigs.homes import verdicts

ALWAYS = {"modelname", "title", "label", "class", "producer", "node"}
IN_MODEL = {"key", "value", "description", "task", "args", "doc", "domain", "graph", "nodedoc", "weights"}
IN_PICTURES = {"folder", "picture", "exif"}


def markers(data):
    return {found.decode() for found in re.findall(rb"zq([a-z]+)zq", data)}


@pytest.fixture(scope="module")
def planted(shared_bench, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("zqpathzq"), onnx.load(DETECTIONS / "fused.onnx")
    model.doc_string, model.domain, model.producer_name = "For\nzqdoczq", "zqdomainzq", "zqproducerzq"
    model.graph.doc_string = "zqgraphzq"
    model.graph.node[0].doc_string, model.graph.node[0].name = "zqnodedoczq", "zqnodezq"
    metadata = {"zqkeyzq": "zqvaluezq", "description": "zqdescriptionzq", "task": "zqtaskzq"}
    onnx.helper.set_model_props(model, metadata | {"args": "{'data': 'zqargszq', 'iou': 0.7}"})
    onnx.save(model, folder / "zqmodelnamezq.onnx", save_as_external_data=True, location="zqweightszq.data")
    (night := folder / "pictures/zqfolderzq").mkdir(parents=True)
    (note := PngImagePlugin.PngInfo()).add_text("Author", "zqexifzq")
    Image.open(DETECTIONS / "frame.png").save(night / "zqpicturezq.png", pnginfo=note)
    private = f"password = zqsecretzq zqmailzq@acme.com ssh://zqhostzq {folder}/a zqfolderzq/zqpicturezq.png"
    (folder / "log").write_text(f"[E] {private}\n")
    comparison = shared_bench.compare(
        folder / "zqmodelnamezq.onnx",
        name="zqtitlezq",
        pictures=[folder / "pictures"],
        runners=["rtx-1.6"],
        flag_sets=[
            "trtexec --onnx=/projects/zqflagzq/m.onnx --saveEngine=zqflagzq/m.plan --timingCacheFile=zqflagzq/t"
        ],
        results=[ResultFile("zqlabelzq", DETECTIONS / "crushed.json", folder / "log")],
        view=View(labels=("zqclasszq",) * 80),
    ).comparison
    found = Conclusion(id="x", kind="locate", cell=2, summary=private, details=(private,), table=({"a": private},))
    return comparison.replace(conclusions=(found,))


@pytest.mark.parametrize(("with_model", "with_pictures"), [(False, False), (True, False), (False, True)])
def test_a_bundle_and_a_link_hold_only_what_they_include(bench, planted, tmp_path, with_model, with_pictures):
    """The bundle holds the report, the issue text and the table, so it stands for those formats too."""
    expected = ALWAYS | (IN_MODEL if with_model else set()) | (IN_PICTURES if with_pictures else set())
    export(bench.home, planted, "bundle", tmp_path / "b.zip", with_model=with_model, with_pictures=with_pictures)
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        found = {name: markers(name.encode() + archive.read(name)) for name in archive.namelist()}
    assert set().union(*found.values()) == expected, {name: some - expected for name, some in found.items()}
    assert not (found["report.html"] | found["issue.md"] | found["results.csv"]) & IN_MODEL

    token, _ = links.create_link(bench.home, planted, with_model=with_model, with_pictures=with_pictures)
    public = links.open_link(bench.home, token)[1].comparison
    stored = bench.home.database.rows(shares.select().order_by(shares.c.created_at.desc()))[0].record
    logs = [bench.home.files.path(sha).read_bytes() for cell in public.cells for sha in cell.result.logs.values()]
    assert ALWAYS <= markers(b"".join([stored.encode(), *logs])) <= expected
    assert verdicts(judge(bench.home, public)) == ["built", "wrong"]
