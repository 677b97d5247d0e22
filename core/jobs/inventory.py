"""Which runners are installed, and what installing the others would fetch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from core.home import Home
from core.jobs.slots import available_slots, installation_on, installations_on
from core.wording import megabytes_text
from runners.catalog import Entry
from runners.installations import Installation
from runners.runner import Runner


def missing_runners(home: Home, runner_ids: Sequence[str]) -> list[Entry]:
    slots = available_slots(home)
    entries = [home.catalog.get(runner_id) for runner_id in dict.fromkeys(runner_ids)]
    return [entry for entry in entries if not any(installation_on(home, slot, entry.runner.id) for slot in slots)]


def download_terms(entries: Sequence[Entry]) -> str:
    """Name the size and the licences. Empty where nothing is downloaded."""
    fetched = [entry for entry in entries if entry.download_mb]
    licences = dict.fromkeys(f"the {entry.licence} ({entry.licence_url})" for entry in fetched if entry.licence)
    if not fetched:
        return ""
    names = ", ".join(entry.runner.id for entry in fetched)
    size = megabytes_text(sum(entry.download_mb for entry in fetched))
    return f"Installing {names} downloads about {size}" + (f", under {' and '.join(licences)}." if licences else ".")


@dataclass(frozen=True)
class RunnerRow:
    entry: Entry
    installation: Installation | None

    @property
    def runner(self) -> Runner:
        return (self.installation or self.entry).runner

    @property
    def problem(self) -> str | None:
        test = self.installation and self.installation.self_test
        return test.problem if test and not test.ok else None

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.runner.id,
            "installed": self.installation is not None,
            "via": self.installation and self.installation.via,
            "version": self.runner.version,
            "label": self.runner.label,
            "download_mb": self.entry.download_mb,
            "problem": self.problem,
        }


def runner_rows(home: Home, *, every: bool = False) -> list[RunnerRow]:
    """Return the featured runners and all that some slot has, in the catalog's order."""
    have = {found.runner.id: found for slot in available_slots(home) for found in installations_on(home, slot)}
    shown = {entry.runner.id for entry in home.catalog.featured()} | have.keys()
    return [RunnerRow(home.catalog.get(id_), have.get(id_)) for id_ in home.catalog.ids() if every or id_ in shown]
