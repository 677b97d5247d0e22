"""The part of a bundle that runs everything on a board, and leaves it in runs/ to be brought back."""

import shlex

from core.comparisons.bundle_runs import RECEIPT, Receipt, sample_digests
from core.errors import Refused
from core.exports.contents import Contents
from core.flags.effective import NotApplicable, resolve
from core.flags.parse import parse_flags
from core.flags.trtexec import shell_text, trtexec_command
from core.records import Cell
from runners.runner import Runner

BOARD = Runner(id="board", product="tensorrt", version="10.3", label="TensorRT")
"""The release that the commands are written for where no cell is of full TensorRT. JetPack 6 has it."""
RUN_FLAGS = ("--staticPlugins=", "--plugins=", "--useProfile=", "--shapes=", "--loadInputs=")
"""What trtexec needs again when it loads an engine."""
START = """\
shift
PATH="$PATH:/usr/src/tensorrt/bin:/opt/tensorrt/bin"
command -v trtexec > /dev/null || { echo "There is no trtexec on the PATH." >&2; exit 2; }
started=$(date +%Y%m%d-%H%M%S)
# Runs a command into the log, unless an earlier command of this flag set has failed.
logged() {
  [ "$status" = 0 ] || return
  env "$@" >> "$run/log.txt" 2>&1
  status=$?
  echo "$status" > "$run/exit-status"
}"""
END = 'echo "Copy runs/ back, without its engines, and run: trtdiff extend ID --result board=runs"'


def resolved_for(contents: Contents, cell: Cell, runner: Runner) -> Cell:
    """Return the cell with its flags resolved for a runner. It has no settings if the bundle cannot build it there."""
    model, inputs = contents.comparison.model, contents.comparison.inputs
    assert model
    cell = cell.replace(runner=runner, effective=None)
    try:
        flags = parse_flags(cell.flags)
        effective = resolve(flags, runner, model.info, inputs.shapes, inputs.shape_values, {}, spans=inputs.spans)
    except (Refused, NotApplicable):
        return cell
    converted = [other.effective.conversion for other in contents.comparison.cells if other.effective]
    return cell.replace(effective=effective) if effective.conversion in (None, *converted) else cell


def receipt_of(contents: Contents, cell: Cell) -> Receipt:
    """Describe a cell's run, so that its outputs can be brought back from another machine."""
    assert contents.comparison.model
    return Receipt(
        model=contents.comparison.model.files.file,
        samples=sample_digests(contents.comparison.inputs),
        flags=cell.flags,
        converted=bool(cell.effective and cell.effective.conversion),
        batches=tuple(contents.batches(cell)),
        batched=cell.batched,
        timeout_s=cell.result and cell.result.timeout_s,
    )


def board_script(contents: Contents) -> list[str]:
    """Return the shell lines that run every flag set on every input with trtexec. Empty where there is none."""
    lines = [line for cell in board_cells(contents) for line in _lines_for(contents, cell)]
    return [*START.splitlines(), *lines, END] if lines else []


def board_cells(contents: Contents) -> list[Cell]:
    """Choose a cell of full TensorRT for each flag set. The worst cell's release is preferred, then the newest."""
    worst = contents.worst.runner if contents.worst else None
    chosen: dict[str, Cell] = {}
    cells = contents.comparison.matrix if contents.comparison.model else []
    for cell in sorted(cells, key=lambda c: (c.runner.product == "tensorrt", c.runner == worst, c.runner.release)):
        is_ready = cell.effective and cell.runner.product == "tensorrt"
        if (ready := cell if is_ready else resolved_for(contents, cell, BOARD)).effective:
            chosen[cell.flags] = ready
    return sorted(chosen.values(), key=lambda cell: cell.number)


def _lines_for(contents: Contents, cell: Cell) -> list[str]:
    """Build once, and load that engine for the other inferences, because two builds can differ."""
    assert cell.effective
    lines = [
        f'run="runs/trtexec-$started-cell-{cell.number}" status=0',
        'mkdir -p "$run" || exit 2',
        f'echo "Trying the flags of cell {cell.number}; the log is $run/log.txt"',
        f"printf '%s\\n' {shlex.quote(receipt_of(contents, cell).model_dump_json())} > \"$run/{RECEIPT}\"",
        'printf \'%s\\n\' "$*" > "$run/more-flags"',
    ]
    model, shapes = contents.model_path(cell), dict(contents.comparison.inputs.shapes)
    shapes |= {name: (cell.copies * shapes[name][0], *shapes[name][1:]) for name in cell.batched}
    batches = contents.batches(cell) if contents.with_inputs else []
    for index, batch in enumerate(batches or [()]):
        files = {}
        for number, name in enumerate(shapes if batch else ()):
            parts = [contents.input_path((sample,), name, "bin") for sample in batch]
            files[name] = f"inputs/stacked-{number}.bin" if name in cell.batched else parts[0]
            if name in cell.batched:
                lines.append(f"cat {' '.join(parts)} > {files[name]} || exit 2")
        command = trtexec_command(cell.effective, cell.runner, model, input_files=files, run_shapes=shapes)
        if index:
            command = [command[0], *(word for word in command if word.startswith(RUN_FLAGS))]
        engine = '--loadEngine="$run.engine" --duration=0 --warmUp=0' if index else '--saveEngine="$run.engine"'
        export = f' --exportOutput="$run/output-{index}.json"' * bool(batch)
        text, *comments = shell_text(command, cell.effective, cell.runner).split("\n# ")
        lines += [f'logged {text} {engine}{export} "$@"', *(f"# {comment}" for comment in comments if not index)]
    return [*lines, 'echo "It ended with status $status."']
