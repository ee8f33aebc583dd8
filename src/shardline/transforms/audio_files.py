"""Whether an audio file is whole. libsndfile reads most cut or damaged ones as shorter sounds."""

import re
import struct
import zlib
from collections.abc import Iterator

CUT_SHORT = "it is cut short"
UNKNOWN_SIZE = 0x7F00_0000  # and above: what tools that write to a pipe put in a header

_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_KBITS = {
    True: (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),  # MPEG-1
    False: (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_MP3_HEADER = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef].", re.DOTALL)
_MP3_END = re.compile(rb"APETAGEX|LYRICSBEGIN|\0*\Z")
_ZEROS = re.compile(rb"\0*")


def whole(file: bytes) -> bytes:
    """The file, in a form that libsndfile reads to its end. A ValueError says what is wrong."""
    file = file[_past_tags(file, 0) :]
    if file.startswith((b"RIFF", b"RF64", b"RIFX", b"FORM")):
        _check_chunks(file)
    elif file.startswith(b"OggS"):
        _check_pages(file)
    elif file.startswith(b"NIST_1A"):  # as speech corpora have under the name .wav
        _check_sphere(file)
    elif _MP3_HEADER.match(file):
        return _counted_mp3(file)
    elif not file.startswith(b"fLaC"):  # whose decoder checks each frame
        raise ValueError("it is not WAV, AIFF, FLAC, MP3 or Ogg" if file else "it is empty")
    return file


def _past_tags(file: bytes, at: int) -> int:
    """The place after any ID3 tags at `at`, and the zeros that pad them."""
    while file.startswith((b"ID3", b"TAG"), at):
        size = sum(byte << 7 * place for place, byte in enumerate(file[at + 9 : at + 5 : -1]))
        at += 10 + size if file.startswith(b"ID3", at) else 128
        at += len(zeros[0]) if (zeros := _ZEROS.match(file, at)) else 0
    return at


def _check_chunks(file: bytes) -> None:
    """WAV and AIFF: the samples are as many as their chunk says."""
    chunk = struct.Struct("<4sI" if file.startswith((b"RIFF", b"RF64")) else ">4sI")
    at = 12
    while True:
        if at + chunk.size > len(file):
            raise ValueError(CUT_SHORT)
        name, size = chunk.unpack_from(file, at)
        at += chunk.size
        if name in (b"data", b"SSND"):
            break
        at += size + size % 2
    if file.startswith(b"RF64"):
        size = int.from_bytes(file[28:36], "little")
    if size >= UNKNOWN_SIZE or (name == b"SSND" and not size):
        return
    if at + size > len(file):
        raise ValueError(f"{CUT_SHORT}, after {len(file) - at:,} of {size:,} bytes of sound")
    rest = file[at + size :].lstrip(b"\0")
    if len(rest) > chunk.size and not re.match(rb"(?!RIFF)[A-Za-z_][\w ]{2}", rest):
        raise ValueError(f"its header leaves out the last {len(rest):,} bytes")


def _check_sphere(file: bytes) -> None:
    fields = dict(re.findall(rb"(\w+) -i (\d+)", file[:1024]))
    samples = int(fields.get(b"sample_count", 0)) * int(fields.get(b"channel_count", 1))
    is_plain = b"shorten" not in file[:1024]  # which libsndfile refuses itself
    if is_plain and len(file) < 1024 + samples * int(fields.get(b"sample_n_bytes", 1)):
        raise ValueError(CUT_SHORT)


def _check_pages(file: bytes) -> None:
    """Ogg: one stream, whose pages are all there and have their checksums."""
    header = struct.Struct("<5xB8x4sIIB")
    at = number = flags = 0
    while not flags & 4:  # which marks the last page
        if at + header.size > len(file):
            raise ValueError(CUT_SHORT)
        flags, stream, own_number, checksum, segments = header.unpack_from(file, at)
        body = at + header.size + segments
        end = body + sum(file[at + header.size : body])
        if end > len(file):
            raise ValueError(CUT_SHORT)
        if _ogg_checksum(file[at : at + 22] + bytes(4) + file[at + 26 : end]) != checksum:
            raise ValueError(f"it is damaged near byte {at:,}")
        if stream != file[14:18]:
            raise ValueError("it holds several streams")
        if own_number != number:
            raise ValueError(f"a part is missing at byte {at:,}")
        at, number = end, number + 1
    if b"OggS" in file[at:]:
        raise ValueError("it holds several streams")


def _ogg_checksum(page: bytes) -> int:
    """zlib's CRC with the bits in the other order, and not inverted."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFF_FFFF) ^ 0xFFFF_FFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_MIRRORED))


def _counted_mp3(file: bytes) -> bytes:
    """The file with a first frame that counts the rest, or libsndfile would guess the length."""
    frames = list(_mp3_frames(file))
    if found := re.search(
        rb"(?:Xing|Info)\0\0\0[\1\3\5\7\11\13\15\17](....)", file[:50], re.DOTALL
    ):
        count = int.from_bytes(found[1])
        if count > len(frames):  # Some encoders count this frame, too.
            raise ValueError(f"{CUT_SHORT}, after {len(frames) - 1:,} of {count:,} frames")
        if count == len(frames) - 1:
            return b"".join(frames)
        del frames[0]
    header = bytes([0xFF, file[1] | 1, 0xE0 | file[2] & 0x0C, file[3]])  # the largest, with no CRC
    is_mono = file[3] >> 6 == 3
    side = (17 if is_mono else 32) if file[1] & 8 else (9 if is_mono else 17)
    counter = header + bytes(side) + struct.pack(">4sII", b"Xing", 1, len(frames))
    return b"".join([counter.ljust(_mp3_frame_size(header), b"\0"), *frames])


def _mp3_frames(file: bytes) -> Iterator[bytes]:
    at = 0
    while not _MP3_END.match(file, at):
        if not (header := _MP3_HEADER.match(file, at)):
            raise ValueError(CUT_SHORT if at + 4 > len(file) else f"it is damaged near byte {at:,}")
        if _mp3_layout(header[0]) != _mp3_layout(file):
            raise ValueError(f"its rate or channels change at byte {at:,}")
        end = at + _mp3_frame_size(header[0])
        if end > len(file):
            raise ValueError(CUT_SHORT)
        yield file[at:end]
        at = _past_tags(file, end)


def _mp3_layout(header: bytes) -> tuple[int, bool]:
    """The sampling rate, and whether there is one channel."""
    if not (rate := (44_100, 48_000, 32_000, 0)[header[2] >> 2 & 3]):
        raise ValueError("it is damaged")
    return rate // {3: 1, 2: 2, 0: 4}[header[1] >> 3 & 3], header[3] >> 6 == 3


def _mp3_frame_size(header: bytes) -> int:
    is_mpeg_1 = bool(header[1] & 8)
    bits = 1000 * _KBITS[is_mpeg_1][header[2] >> 4]
    return (144 if is_mpeg_1 else 72) * bits // _mp3_layout(header)[0] + (header[2] >> 1 & 1)
