import json

import pytest

from core.flags.build_routes import check_route, route_candidates


def knob(name, values, default, help=""):
    return {"option": name, "allowed_values": f"{name}={values}", "default_value": default, "help": help}


# Made up, in the documented form.
LISTED = json.dumps(
    {
        "tuner_version": "1",
        "tuner_options": [
            knob("-copy_ppg", "[on|off]", "on", "Propagate copies."),
            knob("-kgen:codegen:cuda_tile", "[0|1|2]", "1", "Tile code generation."),
            knob("-limit", "<integer>", "4"),
            knob("-match_ragged_mha", "[on|off]", "on", "Match ragged attention."),
            knob("-quantize_ppg", "[on|off]", "on", "Propagate quantization."),
        ],
    }
)


def test_a_listed_route_that_reads_back_draws_no_warning():
    assert check_route("-copy_ppg=off -limit=9", LISTED, "-limit=9 -copy_ppg=off") == []
    assert check_route("", None, None) == []


@pytest.mark.parametrize(
    ("route", "listed", "read_back", "warning"),
    [
        ("-quantise_ppg=off", LISTED, "-quantise_ppg=off", "Did you mean -quantize_ppg?"),
        ("-copy_ppg=2", LISTED, "-copy_ppg=2", "takes on, off"),
        ("-copy_ppg=off", LISTED, "", "did not take -copy_ppg=off"),
        ("-copy_ppg=off", "[broken", "-copy_ppg=off", "unchecked"),
    ],
)
def test_a_doubtful_route_draws_one_warning(route, listed, read_back, warning):
    [found] = check_route(route, listed, read_back)
    assert warning in found


def test_candidates_are_the_other_values_with_related_knobs_first():
    candidates = route_candidates(LISTED, "softmax: softmax_out-(f8[2,256,256]) No matching rules found")
    assert set(candidates[:2]) == {"-match_ragged_mha=off", "-quantize_ppg=off"}
    assert candidates[2:] == ["-copy_ppg=off", "-kgen:codegen:cuda_tile=0", "-kgen:codegen:cuda_tile=2"]
    assert route_candidates("", "anything") == []
