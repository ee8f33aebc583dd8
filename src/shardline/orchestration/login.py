"""Where the user's own Prefect settings point, and the password of `shardline up`."""

import os
import secrets
import tomllib
from contextlib import suppress
from pathlib import Path

import platformdirs

from shardline.errors import ConfigError


def configured_url() -> str | None:
    """The server of the active profile, or of `prefect.toml`, `pyproject.toml` or `.env`."""
    if not _has_settings():
        return None  # Asking takes an import of seconds, which can else overlap a server's start.
    from prefect.settings import get_current_settings

    return get_current_settings().api.url


def sets_retries() -> bool:
    """Whether variables, or those same files, may give retries to every task or flow."""
    if any(name.startswith(("PREFECT_TASK", "PREFECT_FLOW")) for name in os.environ):
        return True
    if not _has_settings():
        return False
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    return bool(settings.tasks.default_retries or settings.flows.default_retries)


def password_file() -> Path:
    """The user's password file, which is made on first use, outside every project."""
    file = platformdirs.user_state_path("shardline", ensure_exists=True) / "prefect-password"
    file.touch(0o600)
    file.chmod(0o600)
    if not file.stat().st_size:
        file.write_text(new_password())
    return file


def read_password(file: str | Path) -> str:
    try:
        if password := Path(file).read_text().strip():
            return password
        problem = "it is blank"
    except OSError as error:
        problem = error.strerror or "unknown error"
    raise ConfigError(
        f"Cannot read the password of `shardline up` from {file}: {problem}. Only the user who "
        "started it can use it. To make a new password, delete the file and start it again."
    )


def new_password() -> str:
    return f"admin:{secrets.token_urlsafe(24)}"


def _has_settings() -> bool:
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    if {"PREFECT_PROFILE", "PREFECT_PROFILES_PATH"} & os.environ.keys():
        return True
    with suppress(OSError):
        if Path(".env").is_file() and b"prefect" in Path(".env").read_bytes().lower():
            return True
    with suppress(OSError, ValueError):
        if "prefect" in tomllib.loads(Path("pyproject.toml").read_text()).get("tool", ()):
            return True
    return (home / "profiles.toml").exists() or Path("prefect.toml").exists()
