# The three flows, to start from the Prefect UI. With `shardline up` running:
#
#   PREFECT_API_URL=http://127.0.0.1:4200/api prefect --no-prompt deploy --all
#
# A pipeline's own `schedule:` needs none of this. `shardline up` deploys it.
name: shardline

definitions:
  shared: &shared
    work_pool: {name: shardline}
    parameters: {config: configs/quickstart.yaml}

deployments:
  - {<<: *shared, name: pipeline, entrypoint: "flows/pipeline.py:pipeline"}
  - {<<: *shared, name: preprocess, entrypoint: "flows/preprocess.py:preprocess"}
  - {<<: *shared, name: train, entrypoint: "flows/train.py:train"}
