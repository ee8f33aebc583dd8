import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import shardline
from shardline.errors import ShardlineError
from shardline.transforms import audio

SOUNDS = {path.name: path.read_bytes() for path in Path(__file__).with_name("sounds").iterdir()}
del SOUNDS["make.sh"]
WITH_LENGTH = sorted(SOUNDS.keys() - {"piped.wav"})


def tone(hertz=440, rate=8000, seconds=0.5):
    return np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate) / 2


def saved(samples, rate=8000, format="WAV", **options):
    soundfile.write(file := io.BytesIO(), samples, rate, format=format, **options)
    return file.getvalue()


def decoded(file, **args):
    return audio.decode({"audio": [file], "path": ["a/b.x"]}, **args)["audio"][0]


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def spectrogram(samples, own_rate, **args):
    return audio.log_mel({"audio": [samples], "sampling_rate": [own_rate]}, **args)["spectrogram"][
        0
    ]


@pytest.mark.parametrize("name", sorted(SOUNDS))
def test_what_the_usual_tools_write_has_its_length_pitch_and_loudness(name):
    batch = audio.decode({"audio": [SOUNDS[name]]})
    [samples], [rate] = batch["audio"], batch["sampling_rate"]
    assert samples.dtype == np.float32
    assert 0.5 <= len(samples) / rate <= (0.55 if name == "uncounted.mp3" else 0.5)
    assert pitch(samples, rate) == pytest.approx(440, abs=2)
    assert samples.std() == pytest.approx(tone().std(), rel=0.1)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "DOUBLE", "ULAW"])
def test_every_depth_has_the_same_scale(subtype):
    np.testing.assert_allclose(decoded(saved(tone(), subtype=subtype)), tone(), atol=0.02)


def test_channels_are_averaged_or_kept():
    both = np.stack([tone(), 0 * tone()], axis=1)
    np.testing.assert_allclose(decoded(saved(both)), tone() / 2, atol=1e-4)
    np.testing.assert_allclose(decoded(saved(both), mono=False), both, atol=1e-4)
    assert decoded(saved(both), mono=False, rate=4000).shape == (2000, 2)


@pytest.mark.parametrize("name", WITH_LENGTH)
def test_a_file_that_is_cut_short_anywhere_is_refused_by_name(name):
    file = SOUNDS[name]
    last = len(file) - (129 if name == "lame.mp3" else 1)  # before its closing tag
    for size in [0, 3, 11, 30, 70, len(file) // 2 + 1, last]:
        with pytest.raises(ValueError, match=r"a/b\.x cannot be decoded"):
            decoded(file[:size])


@pytest.mark.parametrize(
    ("name", "mark"),
    [("oggenc.ogg", b"OggS"), ("lame.mp3", b"\xff\xe3"), ("flac.flac", b"\xff\xf8")],
)
def test_a_file_that_is_cut_between_its_parts_is_refused(name, mark):
    file = saved(tone(seconds=2), format="FLAC") if name == "flac.flac" else SOUNDS[name]
    with pytest.raises(ValueError, match="cut short"):
        decoded(file[: file.rindex(mark, 0, len(file) * 3 // 4)])


@pytest.mark.parametrize("name", [name for name in SOUNDS if not name.endswith(("wav", "aiff"))])
def test_a_hole_in_a_compressed_file_is_refused(name):
    file = bytearray(SOUNDS[name])
    file[-600:-250] = bytes(350)
    with pytest.raises(ValueError, match="cannot be decoded"):
        decoded(bytes(file))


def test_a_missing_page_of_ogg_is_refused():
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 50_000)
    pages = saved(noise, format="OGG").split(b"OggS")
    with pytest.raises(ValueError, match="a part is missing"):
        decoded(b"OggS".join(pages[:-2] + pages[-1:]))


def test_files_that_were_joined_are_read_whole_or_refused():
    assert len(decoded(SOUNDS["lame.mp3"] * 2)) >= 2 * len(tone())
    for one, other in [("sox.wav",) * 2, ("oggenc.ogg",) * 2, ("lame.mp3", "ffmpeg.mp3")]:
        with pytest.raises(ValueError, match=r"leaves out|several streams|rate or channels"):
            decoded(SOUNDS[one] + SOUNDS[other])


def test_tags_after_a_wav_are_not_sound_and_uncounted_samples_are_not_tags():
    wav = SOUNDS["sox.wav"]
    assert len(decoded(wav + b"LIST\x10\0\0\0INFOINAM\4\0\0\0abc\0")) == len(tone())
    with pytest.raises(ValueError, match="header leaves out"):
        decoded(wav[:40] + (100).to_bytes(4, "little") + wav[44:])


@pytest.mark.parametrize(
    ("file", "why"),
    [
        (None, "it is null"),
        (b"<html>Not found</html>", "not WAV"),
        (saved(np.zeros(0)), "no samples"),
        (saved(np.array([0, np.nan]), subtype="FLOAT"), "NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_sound_is_refused(file, why):
    with pytest.raises(ValueError, match=why):
        decoded(file)


def test_a_sound_too_long_for_a_row_is_refused(monkeypatch):
    monkeypatch.setattr(audio, "MAX_SAMPLES", 5000)
    for file, rate in [(saved(tone(seconds=1)), None), (saved(tone()), 16_000)]:
        with pytest.raises(ValueError, match="over 5,000 samples"):
            decoded(file, rate=rate)


def test_resampling_keeps_a_low_tone_and_does_not_fold_a_high_one_down():
    batch = {"audio": [tone(440, 44_100), tone(6000, 16_000)], "sampling_rate": [44_100, 16_000]}
    result = audio.resample(batch, 8000)
    low, high = result["audio"]
    assert result["sampling_rate"] == [8000, 8000]
    np.testing.assert_allclose(low[100:-100], tone()[100:-100], atol=1e-3)
    assert np.abs(high[100:-100]).max() < 1e-3


def test_a_band_means_the_same_at_every_rate():
    peaks = {spectrogram(tone(2000, rate), rate)[25].argmax() for rate in (8000, 16_000, 44_100)}
    assert len(peaks) == 1


def test_seconds_cuts_and_fills():
    short, long = (spectrogram(tone(seconds=s), 8000, seconds=1) for s in (0.5, 2))
    assert short.shape == long.shape == (101, 80)
    assert short[60:].max() == np.float32(np.log(1e-10)) < long[60].max()


def test_bands_that_would_be_empty_are_refused():
    with pytest.raises(ValueError, match="Lower `bands`"):
        spectrogram(tone(), 8000, bands=400)


@pytest.mark.slow
def test_the_spectrogram_is_that_of_transformers(monkeypatch):
    from transformers import audio_utils as peer

    monkeypatch.setattr(audio, "BLOCK_SAMPLES", 10_000)
    noise = np.random.default_rng(0).uniform(-1, 1, 12_345)
    filters = peer.mel_filter_bank(201, 80, 0, 8000, 16_000, "slaney", "slaney")
    options = {"power": 2, "pad_mode": "constant", "mel_filters": filters, "log_mel": "log"}
    expected = peer.spectrogram(noise, peer.window_function(400), 400, 160, **options)
    np.testing.assert_allclose(spectrogram(noise, 16_000), expected.T, atol=1e-3)


def stages(*names, **options):
    return [{"name": n, "map": f"shardline.transforms.audio:{n}", **options} for n in names]


@pytest.mark.slow
@pytest.mark.parametrize("batch_format", ["python", "numpy"])
def test_sounds_of_any_length_reach_padded_batches(project, batch_format):
    files = [{"bytes": saved(tone(seconds=s)), "path": "a.wav"} for s in (0.1, 0.1, 0.2, 0.3, 0.4)]
    pq.write_table(pa.table({"audio": files}), project.root / "in.parquet")  # as `datasets` does
    project.configure(
        source={"splits": {"train": "in.parquet"}},
        stages=stages("decode", "log_mel", batch_format=batch_format, batch_size=2),
    ).materialize()
    [batch] = project.open().feed(batch_size=5).epoch(0)
    assert (batch["spectrogram"].shape, batch["spectrogram"].dtype) == ((5, 41, 80), np.float32)
    assert (batch["audio"].shape, batch["audio"].dtype) == ((5, 3200), np.float32)


@pytest.mark.slow
def test_a_damaged_file_stops_the_run_unless_a_budget_drops_it(project):
    (project.root / "good.wav").write_bytes(SOUNDS["sox.wav"])
    (project.root / "cut.wav").write_bytes(SOUNDS["sox.wav"][:-100])
    project.configure(source={"splits": {"train": "*.wav"}}, stages=stages("decode"))
    with pytest.raises(ShardlineError, match=r"cut\.wav cannot be decoded: it is cut short"):
        project.materialize()
    rows = project.configure(stages=stages("decode", max_bad_rows=1)).rows()
    assert [row["path"] for row in rows] == ["good.wav"]


@pytest.mark.slow
def test_the_config_for_spoken_digits_learns_tones_and_tests_on_the_first_five(project):
    folder = project.init().root / "data/spoken-digits/recordings"
    folder.mkdir(parents=True)
    for digit in range(3):
        for index in range(16):
            file = saved(tone(400 + 900 * digit + 7 * index % 50))
            (folder / f"{digit}_tone_{index}.wav").write_bytes(file)
    config = project.root / "configs/spoken_digits.yaml"
    report = shardline.materialize(config, {"cluster": "inline", "train.epochs": 6}, train=True)
    tested = shardline.open_dataset(config, "test")["path"]
    assert sorted(tested) == [f"{d}_tone_{i}.wav" for d in range(3) for i in range(5)]
    assert report.train.metrics["test_accuracy"] > 0.9
