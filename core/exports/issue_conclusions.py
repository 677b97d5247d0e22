"""What investigations found, as sections of the issue text."""

import contextlib

from core.comparisons.planning import effective_for
from core.errors import Refused
from core.exports import facts
from core.exports.commands import command_text, one_line
from core.exports.contents import Contents
from core.exports.markdown import block, bullets, code, prose, table
from core.flags.effective import NotApplicable
from core.investigations.conclusions import working_flags
from core.records import Cell, Conclusion

MAX_TABLE_ROWS = 20


def conclusion_sections(contents: Contents, subject: Cell) -> list[str]:
    """Give the newest conclusion of each kind, for the cells that have the same kind of fault as the subject."""
    comparison, verdict = contents.comparison, contents.judged.of(subject).verdict
    alike = [c for c in comparison.conclusions if contents.judged.of(comparison.cell(c.cell)).verdict == verdict]
    parts = []
    for found in {(found.kind, found.cell): found for found in alike}.values():
        parts += [f"### {prose(facts.conclusion_title(contents, found))}", prose(found.summary)]
        parts += [bullets(map(prose, found.details)), *_commands(contents, found), *_trials(found)]
    return parts


def _trials(found: Conclusion) -> list[str]:
    rows = [row for row in found.table if row.get("result") != "not applicable"]
    columns = [column for column in facts.conclusion_columns(found) if any(row.get(column) for row in rows)]
    if not columns:
        return []
    fields = [[prose(row.get(name) or ("unchanged" if name == "flags" else "–")) for name in columns] for row in rows]
    header = [prose(name[:1].upper() + name[1:]) for name in columns]
    more = f"The report lists all {len(rows)} trials." * (len(rows) > MAX_TABLE_ROWS)
    return [table(header, fields[:MAX_TABLE_ROWS]), more]


def _commands(contents: Contents, found: Conclusion) -> list[str]:
    cell, path = contents.comparison.cell(found.cell), contents.conclusion_path(found)
    kind = "rewritten" if found.kind == "workaround" else "reduced"
    where = f"is {code(path)} in the zip" if path else "is not included"
    parts = [f"The {kind} model {where}."] if found.model else []
    if found.kind != "workaround" or not (cell.effective and contents.comparison.model):
        return parts
    texts = [_with_flags(contents, cell, title, flags) for title, flags in working_flags(found) if flags != cell.flags]
    # A graph that trtdiff converts before the build is in the zip only for the original model.
    if path and not cell.effective.conversion:
        texts.append("# The rewritten model\n" + command_text(contents, cell).replace(contents.model_path(cell), path))
    return [*parts, block("\n\n".join(filter(None, texts)), "sh") if any(texts) else ""]


def _with_flags(contents: Contents, cell: Cell, title: str, flags: str) -> str:
    assert cell.effective
    with contextlib.suppress(NotApplicable, Refused):
        effective = effective_for(contents.home, contents.comparison, cell.replace(flags=flags))
        if effective.conversion in (None, cell.effective.conversion):
            return f"# {one_line(title)}\n{command_text(contents, cell.replace(flags=flags, effective=effective))}"
    return ""
