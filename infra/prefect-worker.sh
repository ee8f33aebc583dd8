#!/bin/bash
# Usage: prefect-worker.sh RAY_HEAD
#
# A Prefect worker beside a Ray node. Each flow run is a Ray driver, and a driver must be on a node.
# This one has no CPUs or GPUs, so no shard runs here.
set -eu

# After a hard stop, the last worker's runs still hold their schedules, until --recover ends them.
# A broken config exits with 2, once the others are deployed. It must not keep them from running.
shardline deploy --recover || [ $? -eq 2 ]

# Neither is of use alone, so the first to end takes the other along and the container restarts.
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
ray start --block --address "$1" --num-cpus 0 --num-gpus 0 &
prefect worker start --pool shardline --with-healthcheck &
wait -n
