# One image for drivers and workers: a worker refuses other library versions than the driver's.
# It holds no project code. Build it from the project's root:
#
#   docker build -f infra/Dockerfile --target cpu -t shardline:cpu --build-arg SHARDLINE=SOURCE .
#
# SOURCE is a git+ URL, or a wheel in the project's root or dist/. A Shardline checkout needs none.
FROM python:3.11-slim AS base

RUN apt-get update \
    && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/*

# Into the system's Python, since KubeRay may start Ray from a login shell, which resets PATH.
ARG SHARDLINE=""
RUN --mount=type=bind,target=/context sh /context/infra/install.sh "$SHARDLINE"

# Without this file, a Ray head asks the cloud metadata addresses where it runs.
RUN useradd --create-home --uid 1000 shardline \
    && echo '{}' > /home/shardline/ray_bootstrap_config.yaml \
    && install --directory --owner shardline /var/cache/shardline

ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    DO_NOT_TRACK=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    SHARDLINE_CACHE_DIR=/var/cache/shardline
WORKDIR /home/shardline
CMD ["shardline", "--help"]


# CUDA comes as wheels, and the driver from the host through NVIDIA's container toolkit.
FROM base AS gpu
RUN version="$(python -c 'from importlib.metadata import version; print(version("tensorflow"))')" \
    && pip install --no-cache-dir "tensorflow[and-cuda]==$version"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000


FROM base AS cpu
USER 1000
