#!/bin/sh
# Usage: install.sh [SOURCE]
#
# The Dockerfile's install step: Shardline from SOURCE, and the project's requirements.txt if it
# has one. With no SOURCE, the project must be a Shardline checkout, which is installed at its pins.
set -eu
cd "$(dirname "$0")/.."

if [ -n "${1:-}" ]; then
  set -- "$1"
  [ ! -f requirements.txt ] || set -- "$1" --requirement requirements.txt
elif [ -d src/shardline ]; then
  set -- . --constraint requirements.txt
else
  echo "This project is not a Shardline checkout. Set the build argument SHARDLINE to a git+ URL" \
    "of one, or to a wheel in the project's root or dist/." >&2
  exit 2
fi
exec pip install --no-cache-dir "$@"
