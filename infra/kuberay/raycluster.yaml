# A Ray cluster for `shardline submit`, whose CPU and GPU workers scale from zero.
# It needs KubeRay 1.6 or later, your own images in place of shardline:cpu and shardline:gpu, and
# two Secrets:
#
#   shardline-ray   auth_token
#   shardline-s3    AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_DEFAULT_REGION, and
#                   AWS_ENDPOINT_URL unless it is Amazon's S3
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: shardline
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: shardline-ray}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}

  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0"} # a job's driver runs here, and no shard does
    template:
      spec:
        securityContext: &non-root
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}
        containers:
          - name: ray
            image: &cpu-image shardline:cpu
            envFrom: &s3
              - secretRef: {name: shardline-s3}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              limits: {cpu: "2", memory: 8Gi}

  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 10
      rayStartParams: {}
      template:
        spec:
          securityContext: *non-root
          automountServiceAccountToken: false
          containers:
            - name: ray
              image: *cpu-image
              envFrom: *s3
              env: &cache-bytes
                - {name: SHARDLINE_CACHE_BYTES, value: "20000000000"}
              volumeMounts: &cache-mount
                - {name: cache, mountPath: /var/cache/shardline}
              resources:
                limits: {cpu: "4", memory: 16Gi}
          volumes: &cache
            - {name: cache, emptyDir: {sizeLimit: 25Gi}}

    # Remove this group if there are no GPU nodes: `device: auto` would wait for one.
    - groupName: gpu
      labels: {shardline/gpu-only: "true"} # or CPU stages start these once the CPU group is full
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          securityContext: *non-root
          automountServiceAccountToken: false
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray
              image: shardline:gpu
              envFrom: *s3
              env: *cache-bytes
              volumeMounts: *cache-mount
              resources:
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
          volumes: *cache
