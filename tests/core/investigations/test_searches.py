"""The searches' logic, against made-up answers."""

import math
import random

import numpy as np
import pytest

from core.investigations.bisect import Stretch, newest_stretch, next_release
from core.investigations.deviation import deviation
from core.investigations.shrink import Shrinker, minimise
from core.investigations.trace import Trace
from tests.rigs.investigations import graph_of, residual

EVIDENCE = {"g": "good", "b": "same", "?": "unclear"}


def bisected(history, start, installed=()):
    """`history` has a letter for each release: good, bad, or failing in another way."""
    releases = [f"r{at}" for at in range(len(history))]
    known = {releases[start]: "same"}
    while release := next_release(releases, known, installed):
        assert release not in known
        known[release] = EVIDENCE[history[releases.index(release)]]
    return newest_stretch(releases, known), list(known)[1:]


@pytest.mark.parametrize(
    ("history", "start", "expected"),
    [
        ("ggb", 2, Stretch("r1", "r2", "r2", None)),
        ("bbg", 1, Stretch(None, "r0", "r1", "r2")),
        ("bggb", 0, Stretch("r2", "r3", "r3", None)),
        ("g?b?g", 2, Stretch("r0", "r2", "r2", "r4")),
        ("?" * 16 + "g" + "b" * 8, 22, Stretch("r16", "r17", "r24", None)),
        ("g" * 9 + "b" * 11 + "ggg??", 16, Stretch("r8", "r9", "r19", "r20")),
    ],
)
def test_bisection_finds_the_newest_stretch_of_bad_releases(history, start, expected):
    assert bisected(history, start)[0] == expected


@pytest.mark.parametrize("first_bad", range(1, 25))
def test_a_long_catalog_is_halved(first_bad):
    stretch, tested = bisected("g" * first_bad + "b" * (25 - first_bad), 24)
    assert (stretch.last_good, stretch.first_bad) == (f"r{first_bad - 1}", f"r{first_bad}")
    assert len(tested) <= 5


def test_installed_releases_are_tested_before_any_download():
    assert bisected("g" * 20 + "b" * 5, 24, installed={"r3", "r19"})[1][0] == "r19"


def shrunk(graph, needed, **options):
    tests = []
    shrinker = Shrinker(graph, graph.varying, lambda nodes: tests.append(nodes) or needed <= nodes, **options)
    shrinker.run()
    assert len(set(tests)) == len(tests)
    return shrinker.smallest, len(tests)


@pytest.mark.parametrize(("count", "most_tests"), [(121, 8), (3000, 13)])
def test_one_node_among_its_like_takes_a_test_for_each_halving(count, most_tests):
    graph = graph_of(residual(count))
    for culprit in random.Random(0).sample(range(count), 20):
        smallest, tests = shrunk(graph, {culprit})
        assert smallest == {culprit}
        assert tests <= most_tests


def test_a_rare_operator_or_a_node_that_the_error_names_is_found_sooner():
    operators = ["Attention" if i == 2222 else ("MatMul", "Tanh", "Add")[i % 3] for i in range(3000)]
    graph = graph_of(residual(3000), operators)
    for culprit, named in (2222, ()), (700, (700,)):
        assert shrunk(graph, {culprit}, named=named) == ({culprit}, 1)
    smallest, tests = shrunk(graph, {2222}, named=(700,))
    assert smallest == {2222} and tests <= 7
    assert shrunk(graph, {5}, named=(700,))[0] == {5}


@pytest.mark.parametrize("seed", range(10))
def test_nodes_that_only_fail_together_are_all_kept_and_no_other(seed):
    draw = random.Random(seed)
    graph = graph_of([draw.sample(range(i), min(i, 2)) for i in range(200)])
    needed = set(draw.sample(range(200), 3))
    assert shrunk(graph, needed)[0] == needed


@pytest.mark.parametrize("needed", ["", "k", "az", "cdex", "abcdefghijklmnopqrstuvwxyz"])
def test_minimise_keeps_only_the_needed_items_and_tests_no_subset_twice(needed):
    tests = []
    assert minimise("abcdefghijklmnopqrstuvwxyz", lambda kept: tests.append(kept) or set(needed) <= kept) == set(needed)
    assert len(set(tests)) == len(tests)


def traced(graph, error_of, hidden=()):
    trace, builds = Trace(graph), 0
    trace.unmeasurable.update(hidden)
    while tensors := trace.to_measure(0.02):
        trace.errors |= {tensor: error_of(int(tensor[1:])) for tensor in tensors}
        builds += 1
    return trace.entry(0.02), builds


@pytest.mark.parametrize("culprit", [0, 1, 999, 1500, 2999])
def test_the_first_wrong_tensor_is_told_from_rounding_in_few_builds(culprit):
    entry, builds = traced(graph_of(residual(3000)), lambda i: 0.5 if i >= culprit else 1e-6 * i)
    assert entry.nodes == (culprit,)
    assert builds <= 7


def test_an_error_that_one_branch_masks_is_still_traced_to_its_source():
    parents = [[], [0], [1], [2], [3], [4], [5], [6, 1], [7]]
    entry, _ = traced(graph_of(parents), lambda i: 0.5 if i in (1, 7, 8) else 0)
    assert entry.nodes == (1,)


def test_an_output_with_only_a_small_error_clears_nothing():
    trace = Trace(graph_of([[], [0], [1]]), outputs={"t2"})
    trace.errors["t2"] = 0.003
    assert trace.to_measure(0.02) == ["t0", "t1"]


def test_nodes_whose_tensors_cannot_be_seen_stay_suspects():
    entry, _ = traced(graph_of([[], [0], [1], [2], [3]]), lambda i: float(i >= 2), hidden={"t1", "t2"})
    assert (entry.tensor, entry.nodes) == ("t3", (1, 2, 3))


def test_only_what_follows_a_ranking_may_have_its_rows_moved():
    graph = graph_of([[], [0], [1], [0]], ["Add", "TopK", "Gather", "Add"])
    assert graph.reordered(range(4)) == {"t1", "t2"}
    assert graph.reordered([2, 3]) == set()


def test_moved_rows_are_no_error_after_a_ranking_but_changed_rows_are():
    rng = np.random.default_rng(0)
    queries = rng.normal(size=(2, 300, 16))
    moved = np.stack([item[rng.permutation(300)] for item in queries])
    moved[:, :3] = rng.normal(size=(2, 3, 16))
    assert deviation(queries, moved) > 1
    assert deviation(queries, moved, rows_may_move=True) < 1e-6
    assert deviation(queries, 0.3 * moved, rows_may_move=True) > 0.5
    assert deviation(queries, rng.normal(size=queries.shape), rows_may_move=True) > 0.5


@pytest.mark.parametrize("rows_may_move", [False, True])
def test_only_nan_or_infinity_that_the_reference_lacks_is_an_error(rows_may_move):
    masked = np.array([1, -np.inf, 2])
    assert deviation(masked, masked, rows_may_move=rows_may_move) == 0
    assert deviation(masked, np.array([np.nan, -np.inf, 2]), rows_may_move=rows_may_move) == math.inf
