from core.examples.recorded import STORY, open_recorded
from core.home import Home
from core.verdicts.judge import judge


def test_the_recording_shows_what_its_story_says_and_is_stored_once(tmp_path):
    home = Home(tmp_path)
    comparison = open_recorded(home)
    [cell] = comparison.matrix
    judgement = judge(home, comparison).of(cell)
    assert (judgement.verdict, judgement.cause) == ("wrong", "tensorrt")
    assert judgement.reason.startswith("Duplicates 1 detection")
    assert cell.runner.label in STORY and cell.result.outcome.observed.gpu == "NVIDIA H200"
    assert cell.result.outcome.ok and not cell.result.outcome.errors and cell.flags == ""
    assert open_recorded(home).id == comparison.id
