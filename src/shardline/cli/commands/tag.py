from typing import Annotated

from cyclopts import Parameter

from shardline.api.versions import tags as logic
from shardline.api.versions.log import VersionReport
from shardline.cli.commands.log import headline
from shardline.cli.options import ConfigFile, Flag, Json, Set
from shardline.cli.terminal import results_only
from shardline.cli.text import print_json, say
from shardline.config import parse_overrides
from shardline.errors import ConfigError

Name = Annotated[str | None, Parameter(help="The tag. Without it, the tags are listed.")]
Version = Annotated[
    str | None, Parameter(help="A tag, an id or a date. By default the current version.")
]
Move = Annotated[Flag, Parameter(help="Move the tag if it names another version.")]
Delete = Annotated[Flag, Parameter(help="Delete the tag.")]


def tag(
    config: ConfigFile,
    name: Name = None,
    version: Version = None,
    /,
    *,
    move: Move = False,
    delete: Delete = False,
    overrides: Set = (),
    json: Json = False,
) -> None:
    """Name a version of the data and the model, so that gc keeps it. Or list the tags."""
    settings = parse_overrides(overrides)
    if name is None and (move or delete):
        raise ConfigError(f"Name the tag to {'delete' if delete else 'move'}.")
    if delete and (move or version is not None):
        raise ConfigError("--delete takes the tag's name alone.")
    if name is None:
        _print_tags(logic.tags(config, settings), json)
    elif delete:
        logic.untag(config, name, settings)
        print_json({"deleted": name}) if json else say(f"Deleted the tag {name}.")
    else:
        with results_only():
            tagged = logic.tag(config, name, version, settings, move=move)
        print_json({"name": name, **tagged.to_json()}) if json else say(headline(tagged))


def _print_tags(tags: dict[str, VersionReport], json: bool) -> None:
    if json:
        print_json({"tags": [{"name": name, **own.to_json()} for name, own in tags.items()]})
        return
    for line in dict.fromkeys(map(headline, tags.values())) or ["There are no tags."]:
        say(line)
