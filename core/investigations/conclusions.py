"""The figures of a conclusion. Format 1 stored them only as the text of its table, so there they are read from that."""

from contextlib import suppress

from core.records import Conclusion, Measurement


def working_flags(conclusion: Conclusion) -> tuple[tuple[str, str], ...]:
    if conclusion.working_flags is not None:
        return conclusion.working_flags
    rows = [row for row in conclusion.table if row.get("result") == "cures it" and row.get("flags")]
    return tuple((row.get("tried", "this workaround"), row["flags"]) for row in rows)


def measurements(conclusion: Conclusion) -> tuple[Measurement, ...]:
    if conclusion.measurements is not None:
        return conclusion.measurements
    found = []
    for row in conclusion.table:
        with suppress(KeyError, ValueError):
            depth, error = int(row["depth"]), float(row["relative L2 error"])
            found.append(Measurement(node=row["node"], depth=depth, error=error, off=row["result"] == "off"))
    return tuple(found)
