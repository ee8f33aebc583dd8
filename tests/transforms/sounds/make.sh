#!/bin/sh
# Writes the files beside it: half a second of 440 Hz at half scale, as the usual tools save it.
set -e
cd "$(dirname "$0")"
ff() { ffmpeg -v error -y -i sox.wav "$@"; }
sox -n -r 8000 -b 16 sox.wav synth 0.5 sine 440 vol 0.5
sox sox.wav sox.aiff
sox sox.wav -t sph sphere.wav
flac --silent --force --no-padding sox.wav -o flac.flac
oggenc --quiet sox.wav -o oggenc.ogg
lame --quiet -b 32 --add-id3v2 --tt Tone sox.wav lame.mp3
ff -ar 44100 -ac 2 -af volume=1.414 -q:a 9 ffmpeg.mp3
ff ffmpeg.opus
ff -rf64 always rf64.wav
# These do not say how long they are.
ff -f wav - | cat > piped.wav
ff -f flac -metadata_header_padding 0 - | cat > piped.flac
ff -ar 44100 -q:a 9 -write_xing 0 uncounted.mp3
