# Ray's pods take connections only from each other. `kubectl port-forward` is not affected.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shardline
spec:
  podSelector: &ray-pods
    matchLabels: {ray.io/cluster: shardline}
  policyTypes: [Ingress]
  ingress:
    - from: [podSelector: *ray-pods]
