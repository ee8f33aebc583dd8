# Prefect with PostgreSQL, a Prefect worker, a Ray head with workers, and S3, on one machine.
#
# There is no default password. Make them once, outside the project, and start from its root:
#
#   (umask 077; for name in POSTGRES_PASSWORD PREFECT_PASSWORD RAY_AUTH_TOKEN S3_SECRET_KEY; do
#     echo "$name=$(openssl rand -hex 32)"; done > ~/.shardline.env)
#   docker compose -f infra/compose.yaml --env-file ~/.shardline.env up --build --detach
#
# A config that runs here has `cluster: ray-head:6379` and `store: s3://shardline/store`.
name: shardline

x-service: &service
  restart: unless-stopped
  init: true

x-timing: &timing
  interval: 10s
  timeout: 10s
  start_period: 2m

x-build: &build
  context: ..
  dockerfile: infra/Dockerfile
  target: cpu
  args: {SHARDLINE: "${SHARDLINE:-}"}

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: shardline
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?see the top of infra/compose.yaml}

x-node-environment: &node-environment
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  PREFECT_API_URL: http://prefect:4200/api
  PREFECT_API_AUTH_STRING: &login admin:${PREFECT_PASSWORD:?see the top of infra/compose.yaml}
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?see the top of infra/compose.yaml}
  SHARDLINE_CACHE_BYTES: ${SHARDLINE_CACHE_BYTES:-10000000000}

# Every node has the project at the same path, so sources may be files in it.
x-node: &node
  <<: *service
  build: *build
  environment: *node-environment
  volumes: ["..:/project:ro"]
  working_dir: /project
  shm_size: 11gb # a ceiling, above the 10 GB up to which Ray sizes its object store unasked

x-ray-worker: &ray-worker
  <<: *node
  command: [ray, start, --block, "--address=ray-head:6379"]
  depends_on:
    ray-head: {condition: service_healthy}
  healthcheck:
    <<: *timing
    test: [CMD, python, -c, &get "import sys, urllib.request as r; r.urlopen(sys.argv[1])",
           "http://127.0.0.1:52365/api/healthz"]

services:
  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: &database-password ${POSTGRES_PASSWORD:?see the top of infra/compose.yaml}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      <<: *timing
      test: [CMD, pg_isready, --host=127.0.0.1, --username=prefect]

  prefect:
    <<: *service
    build: *build
    command: [prefect, server, start, --host=0.0.0.0]
    environment:
      PREFECT_SERVER_API_AUTH_STRING: *login
      # In memory, a restart would lose the leases by which a run holds its schedule's one slot.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: *database-password
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/shardline/ui # its default is writable only by root
    ports: ["${SHARDLINE_BIND:-127.0.0.1}:4200:4200"]
    networks: [default, database]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *get, "http://127.0.0.1:4200/api/health"]

  prefect-worker:
    <<: *node
    command: [bash, infra/prefect-worker.sh, "ray-head:6379"]
    depends_on:
      prefect: {condition: service_healthy}
      ray-worker: {condition: service_healthy}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *get, "http://127.0.0.1:8080/health"]

  ray-head:
    <<: *node
    command: [ray, start, --block, --head, --num-cpus=0, --dashboard-host=0.0.0.0]
    ports: ["${SHARDLINE_BIND:-127.0.0.1}:8265:8265"]
    depends_on:
      bucket: {condition: service_completed_successfully}
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, *get, "http://127.0.0.1:8265/api/gcs_healthz"]

  # Ray reads its number of CPUs from the container's limit.
  ray-worker:
    <<: *ray-worker
    scale: ${RAY_WORKERS:-1}
    cpus: ${RAY_WORKER_CPUS:-2}

  ray-gpu-worker:
    <<: *ray-worker
    profiles: [gpu]
    build: {<<: *build, target: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  # SeaweedFS's master, volume server and filer ask for no key, so they keep to this container.
  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3-keys
    volumes: ["s3:/data"]
    ports: ["${SHARDLINE_BIND:-127.0.0.1}:8333:8333"]
    healthcheck:
      <<: *timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  bucket:
    build: *build
    environment: *node-environment
    command:
      - python
      - -c
      - |
        import os
        from pyarrow.fs import S3FileSystem
        endpoint = os.environ["AWS_ENDPOINT_URL"]
        S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True).create_dir("shardline")
    depends_on:
      s3: {condition: service_healthy}

networks:
  database: {internal: true}

volumes:
  postgres:
  s3:
