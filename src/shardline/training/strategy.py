"""TensorFlow's side of a worker: its device, and its link to the other workers."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import tensorflow as tf

from shardline.errors import ClusterError
from shardline.training.job import Place


def claim_device(wanted: str) -> str:
    """Take one GPU if any is visible, with memory as needed, and name the device."""
    gpus = [] if wanted == "cpu" else tf.config.list_physical_devices("GPU")
    if wanted == "gpu" and not gpus:
        raise ClusterError(
            "train.device is gpu, and TensorFlow finds none on this worker. Install "
            "`tensorflow[and-cuda]` there, or set train.device to auto."
        )
    if not gpus:
        with suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
        return "CPU"
    with suppress(RuntimeError):  # a process that has used the GPU before keeps its settings
        tf.config.set_visible_devices(gpus[0], "GPU")
        tf.config.experimental.set_memory_growth(gpus[0], True)
    return f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name')})"


def join_peers(place: Place) -> tf.distribute.Strategy:
    """Waits until all workers have come. Several need a process that has run no TensorFlow op."""
    if place.world_size == 1:
        return tf.distribute.get_strategy()
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    if sys.platform == "linux" and all(peer.startswith("127.") for peer in place.peers):
        _confine_to_loopback(int(place.peers[place.rank].rpartition(":")[2]))
    return strategy


def _confine_to_loopback(port: int) -> None:
    """TensorFlow's server takes any caller on every interface, and has no option for less."""
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if not entry.is_socket():
                continue
            with socket.socket(fileno=os.dup(int(entry.name))) as sock:
                listens = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
                if listens and sock.getsockname()[1:2] == (port,):
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
