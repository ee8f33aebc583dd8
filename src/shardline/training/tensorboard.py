"""Metrics as a TensorBoard event file, written with no TensorFlow."""

import io
from collections.abc import Mapping, Sequence

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter


def event_file(epochs: Sequence[tuple[float, Mapping[str, float]]]) -> bytes:
    """The file for each epoch's end time and metrics. More epochs only add to its end."""
    file = io.BytesIO()
    writer = RecordWriter(file)
    writer.write(Event(file_version="brain.Event:2").SerializeToString())
    for epoch, (ended, metrics) in enumerate(epochs, 1):
        event = Event(wall_time=ended, step=epoch)
        for name, value in metrics.items():
            event.summary.value.add(tag=name, simple_value=value)
        writer.write(event.SerializeToString())
    return file.getvalue()
