"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]

ConfigFile = Annotated[Path, Parameter(help="The pipeline's YAML file.")]
Set = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        negative=(),
        json_list=False,
        show_default=False,
        help="Override a key, as in stages.tokenize.args.max_length=16. Repeatable.",
    ),
]
Force = Annotated[
    tuple[str, ...],
    Parameter(negative=(), show_default=False, help="Redo this stage even if cached. Repeatable."),
]
RetrySetAside = Annotated[Flag, Parameter(help="Try the rows that were set aside again.")]
Json = Annotated[Flag, Parameter(help="Print one JSON object instead.")]
Stage = Annotated[str | None, Parameter(help="The stage, by default the last that makes rows.")]
Split = Annotated[str | None, Parameter(help="The split, by default train.")]
