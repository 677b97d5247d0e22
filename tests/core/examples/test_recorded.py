from core.examples.recorded import STORY, open_recorded
from core.home import Home
from core.verdicts.judge import judge


def test_the_recording_shows_what_its_story_says_and_is_stored_once(tmp_path):
    home = Home(tmp_path)
    comparison = open_recorded(home)
    judged = judge(home, comparison)
    bad, good = map(judged.of, comparison.matrix)
    assert (bad.verdict, bad.cause, good.verdict) == ("wrong", "tensorrt", "match")
    assert bad.reason.startswith("Moves 4 of 14 detections")
    for cell in comparison.matrix:
        assert cell.runner.label in STORY and cell.result.outcome.observed.gpu == "NVIDIA H100 80GB HBM3"
        assert cell.result.outcome.ok and not cell.result.outcome.errors and cell.flags == ""
    assert open_recorded(home).id == comparison.id
