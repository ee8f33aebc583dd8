# The image for drivers and workers alike: a worker refuses other library versions than the driver's.
# Build it from the root of a Shardline checkout:  docker build -f infra/Dockerfile -t shardline .
FROM python:3.11-slim

COPY requirements.txt pyproject.toml README.md /build/
COPY src /build/src
RUN pip install --no-cache-dir --constraint /build/requirements.txt /build \
    && useradd --create-home shardline

USER shardline
WORKDIR /home/shardline/project
ENV RAY_USAGE_STATS_ENABLED=0 DO_NOT_TRACK=1
CMD ["shardline", "--help"]
