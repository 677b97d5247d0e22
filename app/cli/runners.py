"""Commands about runners and the machine."""

from typing import Annotated

import typer

from app.cli.opening import open_home
from app.cli.terminal import Json, Yes, agree, print_json, print_line, print_table, printable, say
from core.errors import Refused

group = typer.Typer(rich_markup_mode=None)
Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Such as trt-10.14, trt-11.4-cu12 or rtx-1.7.")]
Via = Annotated[str | None, typer.Option(metavar="docker|venv", help="Default: docker if a Docker engine is running.")]
MARKS = {"ok": ("✓", "green"), "warn": ("!", "yellow"), "fail": ("✗", "red")}


@group.callback(invoke_without_command=True)
def list_runners(
    context: typer.Context,
    every: Annotated[bool, typer.Option("--all", help="List every release, for each CUDA version.")] = False,
    as_json: Json = False,
) -> None:
    """List the runners, and install or remove them."""
    if context.invoked_subcommand:
        return
    from core.jobs.inventory import runner_rows
    from core.wording import megabytes_text

    rows = runner_rows(open_home(), every=every)
    if as_json:
        print_json({"runners": [row.as_json() for row in rows]})
        return
    table = []
    for row in rows:
        state = f"no ({megabytes_text(row.entry.download_mb)})" if row.entry.download_mb else "no"
        if found := row.installation:
            state = found.place if found.ssh else found.via
        names = {"Id": row.runner.id, "Runtime": row.runner.label, "Version": row.runner.version or ""}
        table.append(names | {"Installed": state + (" ✗" if row.problem else "")})
    print_table(table, dim=[index for index, row in enumerate(rows) if not row.installation])
    say("Install with: trtdiff runners install ID. Other releases and CUDA versions: trtdiff runners --all")


@group.command()
def install(ids: Ids, via: Via = None, yes: Yes = False) -> None:
    """Download runners, and test each with a tiny build."""
    from rich.console import Console
    from rich.text import Text

    from core.comparisons.matrix import runners_named
    from core.jobs.install import first_gpu
    from core.jobs.inventory import download_terms
    from runners.install import install as install_runner
    from runners.launch import RunnerUnavailable
    from runners.transcript import InstallFailed

    _check_via(via)
    home = open_home()
    runners, console, failed = runners_named(home, ids), Console(stderr=True), False
    if terms := download_terms([home.catalog.get(runner.id) for runner in runners]):
        say(terms)
        agree("Download and install?", yes)
    for runner in runners:
        with console.status(Text(f"Installing {runner.id}")) as status:

            def progress(line: str, name: str = runner.id) -> None:
                if console.is_terminal:
                    status.update(Text(printable(f"{name}: {line}"), overflow="ellipsis", no_wrap=True))
                else:
                    say(f"{name}: {line}")

            try:
                installed = install_runner(home.catalog, home.site, runner.id, via, first_gpu(), progress)
            except RunnerUnavailable as error:
                if console.is_terminal and isinstance(error, InstallFailed):  # Each line of progress replaced the last.
                    for line in error.log.splitlines():
                        say(line)
                say(f"✗ {runner.id} was not installed. {error}")
                failed = True
                continue
        tested = ""
        if test := installed.self_test:
            tested = f" It {'ran' if test.ran else 'built'} a tiny model." if test.ok else f" But: {test.problem}"
        say(f"✓ {runner.id} is installed ({installed.via}, {installed.runner.version}).{tested}")
    raise typer.Exit(3 if failed else 0)


@group.command()
def remove(ids: Ids, via: Via = None) -> None:
    """Remove installed runners. Their results stay."""
    from core.comparisons.matrix import runners_named
    from runners.install import uninstall

    _check_via(via)
    home = open_home()
    for runner in runners_named(home, ids):
        removed = uninstall(home.catalog, home.site, runner.id, via)
        say(f"Removed {runner.id}." if removed else f"{runner.id} is not installed.")


def _check_via(via: str | None) -> None:
    if via not in (None, "docker", "venv"):
        raise Refused(f"--via takes docker or venv, not {via}.")


def doctor(as_json: Json = False) -> None:
    """Say what this machine can do, and how to fix what it cannot."""
    from rich.console import Console
    from rich.text import Text

    from core.housekeeping.damage import check_store
    from runners.doctor import diagnose

    home = open_home()
    checks, console = [*diagnose(home.catalog, home.site), *check_store(home)], Console(soft_wrap=True)
    if as_json:
        print_json({"home": str(home.path), "checks": [check.model_dump() for check in checks]})
        return
    for check in checks:
        sign, colour = MARKS[check.status]
        console.print(
            Text.assemble((sign, colour), " ", (printable(check.name), "bold"), f": {printable(check.detail)}")
        )
        if check.fix:
            print_line(f"  {check.fix}", "dim")
    print_line(f"Data and settings.toml: {home.path}", "dim")
