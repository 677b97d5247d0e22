"""The results as CSV: one row for each cell, with the fields of the JSON output."""

import csv
import io

from core.verdicts.as_json import cell_json
from core.verdicts.records import Judged

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def _field(value: object) -> object:
    if isinstance(value, dict):
        value = [f"{name}: {part}" for name, part in value.items()]
    if isinstance(value, list):
        value = " | ".join(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet that splits at semicolons or tabs would find a formula after one, inside the quotes too.
    pieces = " ".join(value.split()).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(FORMULA_STARTS) else piece for piece in pieces)


def csv_text(judged: Judged) -> str:
    """The byte order mark makes Excel read UTF-8."""
    cells = sorted(judged.comparison.cells, key=lambda cell: cell.role != "reference")
    rows = [{"role": cell.role} | cell_json(judged, cell) for cell in cells]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows([list(row) for row in rows[:1]] + [list(map(_field, row.values())) for row in rows])
    return "\N{BYTE ORDER MARK}" + text.getvalue()
