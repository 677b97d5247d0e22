"""Which releases a bisection covers, and which of them it would have to download."""

from collections.abc import Sequence

from core.comparisons.matrix import runners_named
from core.errors import Refused
from core.home import Home
from core.investigations.records import Plan
from core.jobs.inventory import download_terms, missing_runners, runner_rows
from runners.runner import PRODUCT_NAMES, Runner


def releases_for(home: Home, bad: Runner, named: Sequence[str]) -> tuple[str, ...]:
    """Return runner ids, oldest first: those named, the others on its board, or the catalog's for its product."""
    runners = runners_named(home, named) if named else _board_releases(home, bad) or _catalog_releases(home, bad)
    # Only its installation knows the version of a runner that the settings file does not pin.
    installed = {row.runner.id: row.runner for row in runner_rows(home)}
    runners = [runner if runner.release else installed.get(runner.id, runner) for runner in runners]
    runners = [bad if runner.id == bad.id else runner for runner in runners]
    for runner in runners:
        if runner.product != bad.product:
            raise Refused(
                f"{runner.id} is {PRODUCT_NAMES[runner.product]} and the bad cell's {bad.id} is "
                f"{PRODUCT_NAMES[bad.product]}. They are different products, so bisect each by itself."
            )
        if not runner.release:
            raise Refused(f"{runner.id} cannot be put in order. Give it a version in the settings file.")
    return tuple(runner.id for runner in sorted(runners, key=lambda runner: (runner.release, runner.cuda or 0)))


def board_of(home: Home, runner_id: str) -> str | None:
    own = home.catalog.get(runner_id).own
    return own.ssh if own else None


def _board_releases(home: Home, bad: Runner) -> list[Runner]:
    """Return the runners of the bad runner's board, if it has several. Between them only the release changes."""
    board = board_of(home, bad.id)
    there = [row.runner for row in runner_rows(home) if board and row.installation and row.installation.ssh == board]
    same_product = [runner for runner in there if runner.product == bad.product]
    return same_product if len(same_product) > 1 else []


def _catalog_releases(home: Home, bad: Runner) -> list[Runner]:
    """Keep to the bad runner's CUDA where there is a choice, so that only one thing changes."""
    runners = []
    for entry in home.catalog.releases(bad.product):
        other = home.catalog.other_cuda_build(entry.runner.id)
        runners.append(other.runner if other and other.runner.cuda == bad.cuda else entry.runner)
    return [bad, *(runner for runner in runners if runner.release != bad.release)]


def terms_of(home: Home, plan: Plan) -> str:
    """Say what a bisection may download. Empty where it needs nothing."""
    other_cuda = [other.runner.id for runner_id in plan.releases if (other := home.catalog.other_cuda_build(runner_id))]
    if terms := download_terms(missing_runners(home, plan.releases)):
        extra = ", and perhaps one build for the other CUDA version" if missing_runners(home, other_cuda) else ""
        return f"{terms} Only those that the search reaches are downloaded{extra}."
    if absent := missing_runners(home, other_cuda):
        return f"To rule out CUDA, one release is also tried with the other CUDA version. {download_terms(absent[-1:])}"
    return ""
