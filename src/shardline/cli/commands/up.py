"""The commands that put a project's schedules to work."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from shardline.cli.options import Flag
from shardline.cli.terminal import errors, results
from shardline.cluster.services import Services
from shardline.config import root_around
from shardline.errors import ConfigError

Project = Annotated[Path, Parameter(show_default=False, help="The project, by default this one.")]
Port = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535), help="0 takes any.")]
Cpus = Annotated[
    int | None, Parameter(validator=validators.Number(gte=1), help="For Ray. By default, all.")
]
Password = Annotated[Flag, Parameter(help="Keep the machine's other users out of Prefect.")]
Recover = Annotated[
    Flag, Parameter(help="Before the only worker starts, end the runs that the last one left.")
]


def up(
    project: Project = Path(),
    /,
    *,
    prefect_port: Port = 4200,
    dashboard_port: Port = 8265,
    cpus: Cpus = None,
    password: Password = False,
) -> None:
    """Run Prefect with its UI, a worker and Ray on loopback, with the configs' schedules."""
    from shardline.orchestration.up import serve

    with suppress(KeyboardInterrupt):
        serve(_root(project), prefect_port, dashboard_port, cpus, _tell, password)
    errors.print("Stopped.")


def deploy(project: Project = Path(), /, *, recover: Recover = False) -> int:
    """Deploy the configs' schedules to the server of PREFECT_API_URL or of Prefect's profile."""
    from shardline.orchestration.server import require_server, use_existing_server

    root = _root(project)
    if not use_existing_server(root):
        raise ConfigError("There is no server. Set PREFECT_API_URL, or run `shardline up`.")
    require_server()
    from prefect import get_client

    from shardline.orchestration.schedules import Schedules

    with get_client(sync_client=True) as client:
        schedules = Schedules(client, root)
        schedules.create_queue()
        if recover:
            schedules.recover()
        news = list(schedules.sync())
    for item in news or ["No config has a schedule."]:
        _tell(item)
    return 2 if any(isinstance(item, ConfigError) for item in news) else 0


def _root(project: Path) -> Path:
    root = root_around(project)
    if not (root / "flows").is_dir():
        raise ConfigError(f"{root} is not in a project: it has no flows/. See `shardline init`.")
    return root


def _tell(news: Services | str | ConfigError) -> None:
    match news:
        case Services():
            login = f"  (its password is in {news.password_file})" if news.password_file else ""
            results.print(
                f"Prefect UI     {news.prefect_api.removesuffix('/api')}{login}\n"
                f"Prefect API    {news.prefect_api}\n"
                f"Ray dashboard  {news.ray_dashboard}  (`ray get-auth-token` prints its token)\n"
                f"Ray address    {news.ray_address}\n"
                "Ready. This project's commands now use these. Ctrl-C stops them.",
                soft_wrap=True,
            )
        case ConfigError():
            errors.print(f"Not deployed: {news}")
        case _:
            results.print(news, soft_wrap=True)
