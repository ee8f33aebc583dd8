"""Transforms for audio. They are quickest with `batch_format: numpy`."""

import io
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import soundfile
import soxr

from shardline.transforms.audio_files import CUT_SHORT, whole

Batch = Mapping[str, Any]

RATE = "sampling_rate"
MAX_SAMPLES = 500_000_000  # of four bytes each, in the 2 GB that one value may hold
BLOCK_SAMPLES = 1 << 20
UNKNOWN_LENGTH = 2**63 - 1
SILENCE = 1e-10


def decode(
    batch: Batch, rate: int | None = None, mono: bool = True, column: str = "audio"
) -> dict[str, Any]:
    """From audio files' bytes to `float32` samples, with full scale at 1, and a `sampling_rate`.

    `rate` resamples. Channels are averaged, or with `mono: false` kept as samples × channels.
    """
    sounds, rates = [], []
    for row, file in enumerate(batch[column]):
        try:
            samples, own_rate = _read(file["bytes"] if isinstance(file, dict) else file, mono)
        except (ValueError, soundfile.LibsndfileError) as error:
            why = getattr(error, "error_string", str(error)).removeprefix("Error : ").rstrip(".")
            raise ValueError(
                f"{_name(batch, row, file)} cannot be decoded: {why}. "
                "Copy or convert it again, or let `max_bad_rows` drop it"
            ) from None
        sounds.append(_resampled(samples, own_rate, rate or own_rate))
        rates.append(rate or own_rate)
    return {column: sounds, RATE: rates}


def resample(batch: Batch, rate: int, column: str = "audio") -> dict[str, Any]:
    """Bring decoded sounds from their `sampling_rate` to `rate`."""
    sounds = list(_sounds(batch, column, rate))
    return {column: sounds, RATE: [rate] * len(sounds)}


def log_mel(
    batch: Batch,
    rate: int = 16_000,
    bands: int = 80,
    window_ms: float = 25,
    hop_ms: float = 10,
    seconds: float | None = None,
    column: str = "audio",
) -> dict[str, Any]:
    """Adds `spectrogram`: the natural logarithm of power, as `float32` frames × mel bands.

    Sounds are brought to `rate` first, so that a band means the same in every row. `seconds`
    cuts each to that length, or fills it up with silence.
    """
    window, hop = (round(rate * ms / 1000) for ms in (window_ms, hop_ms))
    if min(window, hop, bands) < 1 or (seconds is not None and seconds <= 0):
        raise ValueError("`bands` and `seconds` must be positive, and window and hop a sample long")
    filters = _mel_filters(rate, window, bands)
    spectrograms = []
    for samples in _sounds(batch, column, rate):
        if samples.ndim != 1:
            raise ValueError(f"{column} has channels. Decode it without `mono: false`")
        length = round(seconds * rate) if seconds else len(samples)
        fitted = np.pad(samples[:length], (0, max(length - len(samples), 0)))
        spectrograms.append(_spectrogram(fitted, window, hop, filters))
    return {"spectrogram": spectrograms}


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """soundfile would seek after each read, which fails in a FLAC file of unknown length."""
        return False


def _read(file: Any, mono: bool) -> tuple[np.ndarray, int]:
    if not isinstance(file, bytes):
        raise ValueError(f"it is {'null' if file is None else 'not the bytes of a file'}")
    blocks, length = [], 0
    with _Stream(io.BytesIO(whole(file))) as sound:
        declared = 0 if sound.frames == UNKNOWN_LENGTH else sound.frames
        while len(block := sound.read(BLOCK_SAMPLES // sound.channels, "float32", always_2d=True)):
            blocks.append(block.mean(axis=1) if mono else block)
            length += len(block)
            if max(length, declared) * (1 if mono else sound.channels) > MAX_SAMPLES:
                raise ValueError(f"it has over {MAX_SAMPLES:,} samples")
    if length < declared:
        raise ValueError(f"{CUT_SHORT}, after {length:,} of {declared:,} samples")
    if not blocks:
        raise ValueError("it has no samples")
    if not all(np.isfinite(block).all() for block in blocks):
        raise ValueError("it holds a NaN or an infinity")
    return np.concatenate(blocks), sound.samplerate


def _name(batch: Batch, row: int, file: Any) -> str:
    path = file.get("path") if isinstance(file, dict) else None
    return path or (batch["path"][row] if "path" in batch else f"sound {row + 1} of these rows")


def _sounds(batch: Batch, column: str, rate: int) -> Iterator[np.ndarray]:
    if RATE not in batch:
        raise ValueError(
            f"there is no {RATE}. Put `audio:decode` first, and list it in any `reads`"
        )
    for samples, own_rate in zip(batch[column], batch[RATE], strict=True):
        if samples is None or isinstance(samples, bytes | dict):
            raise ValueError(f"{column} holds a null or a file, not samples. See `audio:decode`")
        yield _resampled(np.asarray(samples, np.float32), int(own_rate), rate)


def _resampled(samples: np.ndarray, own_rate: int, rate: int) -> np.ndarray:
    if rate == own_rate:
        return samples
    if samples.size * rate > MAX_SAMPLES * own_rate:
        raise ValueError(f"from {own_rate} to {rate} Hz, a sound has over {MAX_SAMPLES:,} samples")
    return soxr.resample(samples, own_rate, rate)


def _spectrogram(samples: np.ndarray, window: int, hop: int, filters: np.ndarray) -> np.ndarray:
    """Frame n is centred on sample n × hop, under a Hann window."""
    padded = np.pad(samples, (window // 2, window - window // 2))
    frames = np.lib.stride_tricks.sliding_window_view(padded, window)[::hop]
    hann = np.hanning(window + 1)[:-1]
    blocks = np.array_split(frames, 1 + frames.size // BLOCK_SAMPLES)
    powers = (np.square(np.abs(np.fft.rfft(block * hann))) @ filters for block in blocks)
    return np.concatenate([np.log(power.clip(SILENCE)).astype(np.float32) for power in powers])


def _mel_filters(rate: int, window: int, bands: int) -> np.ndarray:
    """Frequencies × bands: triangles of equal area on Slaney's scale, which is linear to 1 kHz."""
    step, top = np.log(6.4) / 27, rate / 2
    mels = np.linspace(0, 15 + np.log(top / 1000) / step if top > 1000 else top * 0.015, bands + 2)
    edges = np.where(mels > 15, 1000 * np.exp(step * (mels - 15)), mels / 0.015)
    hertz = np.fft.rfftfreq(window, 1 / rate)
    triangles = [np.interp(hertz, edges[band : band + 3], (0, 1, 0)) for band in range(bands)]
    if not all(map(np.any, triangles)):
        raise ValueError(f"of {bands} bands, some are empty. Lower `bands`, or raise `window_ms`")
    return np.stack(triangles, axis=1) * 2 / (edges[2:] - edges[:-2])
