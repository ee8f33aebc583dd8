"""A training function of the user's own, in place of a Keras builder."""

import os
import re
import shutil
from functools import partial
from pathlib import Path

from shardline.cluster.job import Site
from shardline.errors import ConfigError
from shardline.training.job import Place, Trained, TrainJob
from shardline.training.session import Session
from shardline.usercode.code import blame


def run_function(job: TrainJob, site: Site, place: Place, session: Session) -> Trained:
    """Calls `function(session, **args)`, which returns a model's file or a Keras model."""
    if place.peers:  # what torch.distributed reads; TensorFlow's TF_CONFIG is set for all workers
        host, _, port = place.peers[0].rpartition(":")
        ranks = {"RANK": str(place.rank), "WORLD_SIZE": str(place.world_size), "LOCAL_RANK": "0"}
        os.environ.update(ranks, MASTER_ADDR=host, MASTER_PORT=port)
    function, keywords = job.code.load(site)
    with blame(f"in {job.code.target}"):
        result = function(session, **keywords)
        model = None
        if hasattr(result, "save"):
            model = session.store_model(result.save, ".keras")
        elif isinstance(result, str | Path) and place.rank == 0:
            suffix = re.sub(r"[^.\w]", "", Path(result).suffix, flags=re.ASCII)
            model = session.store_model(partial(shutil.copyfile, result), suffix)
    if model is None and place.rank == 0:
        raise ConfigError(f"{job.code.target} must return a Keras model, or the path of a file.")
    device = "GPU" if os.environ.get("CUDA_VISIBLE_DEVICES") else "CPU"
    metrics = session.history[-1] if session.history else {}
    return Trained(model, metrics, session.history, session.speeds, device)
