"""Commands for share links and the access token."""

from typing import Annotated, Any

import typer

from app.cli.opening import open_comparison, open_home
from app.cli.terminal import ComparisonId, Json, print_json, say
from core.errors import Refused


def share(
    comparison_id: ComparisonId,
    with_model: Annotated[bool, typer.Option("--with-model", help="Allow downloading the model.")] = False,
    with_pictures: Annotated[
        bool, typer.Option("--with-pictures", help="Show the pictures and input tensors.")
    ] = False,
    expires: Annotated[str, typer.Option(metavar="TIME", help="Such as 12h or 30d, or never.")] = "30d",
    listing: Annotated[bool, typer.Option("--list", help="Only list the active links.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Revoke every link to this comparison.")] = False,
    only: Annotated[str | None, typer.Option("--link", metavar="ID", help="With --revoke: only this link.")] = None,
    as_json: Json = False,
) -> None:
    """Print a read-only link to a comparison in its current state. The server need not be running."""
    from core.exports.outgoing import outgoing
    from core.sharing import links
    from core.sharing.address import Address, Exposure, reach_warning

    if (only and not revoke) or (listing and revoke):
        raise Refused("Use --list alone, and --link only with --revoke.")
    home, comparison = open_comparison(comparison_id)
    if revoke:
        count = links.revoke(home, comparison.id, only)
        answer, lines = {"url": None, "revoked": count}, [f"Revoked {count} link{'s' * (count != 1)}."]
        return _print(answer, lines, as_json)
    if listing:
        found = links.links_of(home, comparison.id)
        lines = [f"{link.id}  {link.describe()}" for link in found] or ["This comparison has no active link."]
        return _print({"links": [link.model_dump() for link in found]}, lines, as_json)

    base_url = Exposure(home, Address.last(home)).url
    secret, link = links.create_link(
        home, comparison, with_model=with_model, with_pictures=with_pictures, expires=expires
    )
    say(f"Link {link.id}: {link.describe()}")
    for line in outgoing(home, comparison, "link", with_model=with_model, with_pictures=with_pictures).lines():
        say(line)
    say("Open the link yourself to read what others will see, before you send it.")
    if reach := reach_warning(base_url):
        private = "" if link.with_model and link.with_pictures else " --without-model"
        say(f"{reach} Send them the bundle: trtdiff export {comparison.id} --format bundle{private} -o bundle.zip")
    url = links.link_url(base_url, secret)
    return _print({"url": url, **link.model_dump()}, [url], as_json)


def _print(answer: dict[str, Any], lines: list[str], as_json: bool) -> None:
    if as_json:
        print_json(answer)
    else:
        print(*lines, sep="\n")


def token(
    new: Annotated[
        bool, typer.Option("--new", help="Replace it, which signs out everyone who used the old one.")
    ] = False,
) -> None:
    """Print the access token, which the server asks for once other machines can reach it."""
    from core.sharing.tokens import access_token, make_token

    home = open_home()
    make_token(home, replace=new)
    print(access_token(home))
