"""Which process of how many this is, as told by whatever launched it."""

import json
import os
import sys

from shardline.errors import ConfigError
from shardline.feed.options import integer, integer_or_none

Place = tuple[int, int]  # rank and world size


def find_rank(rank: int | None, world_size: int | None) -> Place:
    """`rank` and `world_size`, each taken from the launcher if it is None, or else 0 and 1."""
    world_size = integer_or_none("world_size", world_size, 1)
    if world_size is None or (rank is None and world_size > 1):
        found = _launched()
        if found and world_size not in (None, found[1]):
            raise ConfigError(
                f"world_size={world_size}, but this process was launched as one of {found[1]}. "
                "Give `rank` too, or neither."
            )
        if found:
            rank, world_size = found[0] if rank is None else rank, found[1]
    world_size = world_size or 1
    return integer("rank", 0 if rank is None else rank, 0, world_size - 1), world_size


def _launched() -> Place | None:
    return (
        _of_ray_train()
        # MPI or Slurm may have started a torchrun on each node, and then they count nodes.
        or (_of_variables("RANK", "WORLD_SIZE") if "TORCHELASTIC_RUN_ID" in os.environ else None)
        or _of_variables("HOROVOD_RANK", "HOROVOD_SIZE")
        or _of_variables("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
        or _of_variables("PMI_RANK", "PMI_SIZE")
        or _of_variables("RANK", "WORLD_SIZE")
        or _of_tf_config()
        # A batch script's own shell has SLURM_PROCID and SLURM_NTASKS, but is no step of srun.
        or _of_variables("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
    )


def _of_ray_train() -> Place | None:
    train = sys.modules.get("ray.train")
    if train is None:
        return None
    try:
        context = train.get_context()
        rank, size = context.get_world_rank(), context.get_world_size()
    except (RuntimeError, DeprecationWarning):  # not in a worker; the second is a Tune trial's
        return None
    return None if rank is None else (rank, size)


def _of_variables(rank_name: str, size_name: str) -> Place | None:
    rank, size = os.environ.get(rank_name), os.environ.get(size_name)
    if not rank or not size:
        return None
    if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
        raise ConfigError(
            f"{rank_name}={rank!r} and {size_name}={size!r} are not a rank and a world size. "
            "Mend them, or give `rank` and `world_size`."
        )
    return int(rank), int(size)


def _of_tf_config() -> Place | None:
    """The chief comes first, then the workers. Other tasks take no share of the batches."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        cluster, task = config.get("cluster"), config.get("task")
        if not cluster or not task or task["type"] not in ("chief", "worker"):
            return None
        kinds = ("chief", "worker")
        tasks = [(kind, index) for kind in kinds for index in range(len(cluster.get(kind, ())))]
        return tasks.index((task["type"], int(task.get("index", 0)))), len(tasks)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ConfigError(
            f"TF_CONFIG does not place this task in its cluster ({error!r}). "
            "Mend it, or give `rank` and `world_size`."
        ) from None
