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


def join_peers(place: Place, device: str) -> tf.distribute.Strategy:
    """Waits until all workers have come. Several need a process that has run no TensorFlow op."""
    if place.world_size == 1:
        return tf.distribute.get_strategy()
    on_loopback = sys.platform == "linux" and all(peer.startswith("127.") for peer in place.peers)
    ways = tf.distribute.experimental.CommunicationImplementation
    way = ways.AUTO if device == "CPU" else ways.NCCL  # AUTO is a ring over gRPC, also on GPUs
    if way == ways.NCCL and on_loopback:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    options = tf.distribute.experimental.CommunicationOptions(implementation=way)
    strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)
    if on_loopback:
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
