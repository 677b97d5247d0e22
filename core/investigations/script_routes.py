"""A build route that avoids a script's failure. The script must take the route as an argument."""

import re
import shlex

from core.flags.build_routes import route_candidates
from core.home import Home
from core.investigations.records import Finding, Workaround
from core.investigations.remedies import ROUTE_CATCH
from core.investigations.trials import Experiment, OutOfBudget, Trial, Trials
from core.records import Script
from core.wording import counted

ROUTE_OPTION = re.compile(rb"""["'](--(?:set[-_]?)?(?:build[-_]?)?route)["'=]""", re.IGNORECASE)
MARK = "build routes: "
LISTER = f"""\
try:
    import tensorrt as trt
except ImportError:
    import tensorrt_rtx as trt

logger = trt.Logger()
builder = trt.Builder(logger)
print("{MARK}" + " ".join(getattr(builder.create_builder_config(), "all_build_routes", "").split()))
"""


def route_option(home: Home, script: Script) -> str | None:
    """Return the script's option for a build route, such as --build-route."""
    found = ROUTE_OPTION.search(home.files.path(script.file).read_bytes())
    return found[1].decode() if found else None


def search_routes(trials: Trials, baseline: Trial) -> Finding:
    script, cell, cause = trials.fault.comparison.script, baseline.cell, baseline.judgement.explanation
    assert script
    option, label = route_option(trials.home, script), cell.runner.label
    routes = route_candidates(_listed_routes(trials), cause.message if cause else "")
    if not routes:
        return Finding(summary=f"{label} lists no build routes. They came with TensorRT 11.1, and RTX has none.")
    rows: list[dict[str, str]] = []
    try:
        for route in routes:
            title, flags = f"The build route {route}", f"{cell.flags} {shlex.quote(f'{option}={route}')}".strip()
            trial = trials.run(Experiment(title, flags=flags))
            if trial.evidence == "good":
                trial = trials.run(Experiment(f"{title}, run again", flags=flags, fresh=True, confirms=True))
            result = {"good": "cures it", "same": "no change", "unclear": "no cure"}[trial.evidence]
            rows.append({"tried": title, "flags": flags, "result": result, "verdict": trial.outcome})
            if trial.evidence == "good":
                return Finding(
                    answered=True,
                    summary=f"{title} avoids the failure on {label}. The script exits with 0, twice in a row.",
                    details=(f"Run {script.name} with {flags}. Drawback: {ROUTE_CATCH}",),
                    table=(rows[-1], *rows[:-1]),
                    working_flags=(),
                    workarounds=(Workaround(title=title, flags=flags, verdict="built", catch=ROUTE_CATCH),),
                )
    except OutOfBudget:
        pass
    return Finding(
        summary=f"No workaround was found for {label} after trying {counted(len(rows), 'build route')}.",
        details=(trials.budget_note,) if len(rows) < len(routes) else (),
        table=tuple(rows),
    )


def _listed_routes(trials: Trials) -> str:
    """A script reports nothing about its runner, so one of ours asks."""
    with trials.home.scratch() as scratch:
        (scratch / "lister").write_text(LISTER, encoding="utf-8")
        lister = Script(name="list_routes.py", file=trials.home.files.put(scratch / "lister"))
    asking = Experiment("Listing the build routes", flags="", script=lister, confirms=True)
    result = trials.run(asking, lambda trial: "unclear").cell.result
    log = trials.home.files.path(result.log).read_text("utf-8", "replace") if result and result.log else ""
    return log.partition(MARK)[2].partition("\n")[0]
