"""The errors that Shardline raises on purpose.

Each holds one message that says what went wrong, where, and what to do. The command line prints
that message and nothing else.
"""


class ShardlineError(Exception):
    """The base of every error below."""


class ConfigError(ShardlineError, ValueError):
    """A config, an override or a call is wrong. The command line exits with status 2."""


class DataError(ShardlineError, ValueError):
    """Data cannot be read, converted or written without changing its meaning."""


class StageError(ShardlineError):
    """A stage failed on a worker."""


class StaleError(ShardlineError):
    """The data asked for is not built, or was built from other inputs or code."""


class StoreError(ShardlineError):
    """The store is full, damaged or out of reach."""


class ClusterError(ShardlineError):
    """Ray or Prefect is out of reach, or cannot give what the run needs."""


class StoppedError(ShardlineError):
    """Work was cancelled because the run was interrupted, or failed elsewhere."""
