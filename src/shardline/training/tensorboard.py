"""Metrics as a TensorBoard event file, written with no TensorFlow."""

import io
from collections.abc import Iterable, Mapping

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter


class EventFile:
    """`events` holds each epoch's end time and metrics. More epochs only add to the file's end."""

    def __init__(self, events: Iterable[tuple[float, Mapping[str, float]]] = ()) -> None:
        self.events: list[tuple[float, Mapping[str, float]]] = []
        self._file = io.BytesIO()
        self._writer = RecordWriter(self._file)
        self._writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for ended, metrics in events:
            self.add(ended, metrics)

    def add(self, ended: float, metrics: Mapping[str, float]) -> None:
        self.events.append((ended, metrics))
        event = Event(wall_time=ended, step=len(self.events))
        for name, value in metrics.items():
            event.summary.value.add(tag=name, simple_value=value)
        self._writer.write(event.SerializeToString())

    def __bytes__(self) -> bytes:
        return self._file.getvalue()
