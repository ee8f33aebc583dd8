"""TensorFlow's side of a worker: its device, and its link to the other workers."""

import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import tensorflow as tf

from shardline.training.job import Place


def claim_device() -> str:
    """Take one GPU if any is visible, with memory as needed, and name the device."""
    gpus = tf.config.list_physical_devices("GPU")
    if not gpus:
        return "CPU"
    with suppress(RuntimeError):  # a process that has used the GPU before keeps its settings
        tf.config.set_visible_devices(gpus[0], "GPU")
        tf.config.experimental.set_memory_growth(gpus[0], True)
    return f"GPU ({tf.config.experimental.get_device_details(gpus[0]).get('device_name')})"


def join_peers(place: Place) -> tf.distribute.Strategy:
    """Waits until all workers have come. Several need a process that has run no TensorFlow op."""
    if place.world_size == 1:
        return tf.distribute.get_strategy()
    task = {"type": "worker", "index": place.rank}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": place.peers}, "task": task})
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
