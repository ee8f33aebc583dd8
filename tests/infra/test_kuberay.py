"""The manifests under Kubernetes' own schemas, and as Ray's autoscaler reads them."""

from importlib.metadata import version
from pathlib import Path

import pytest
from kubernetes_validate import ValidationError, validate
from ruamel.yaml import YAML

from shardline.cluster.scheduling.supply import GPU_ONLY
from shardline.secrets import is_secret_name

FOLDER = Path(__file__).parents[2] / "infra/kuberay"
KUBERNETES = "1.33"


def load(name, old="", new=""):
    text = (FOLDER / f"{name}.yaml").read_text()
    assert old in text
    return YAML(typ="safe").load(text.replace(old, new, 1))


def templates(cluster):
    groups = [cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]]
    return [group["template"] for group in groups]


def validate_pods(cluster):
    for template in templates(cluster):
        pod = {"apiVersion": "v1", "kind": "PodTemplate", "template": template}
        validate(pod, KUBERNETES, strict=True)


def node_types(cluster):
    from ray.autoscaler._private.kuberay.autoscaling_config import (
        _derive_autoscaling_config_from_ray_cr,
    )

    cluster["metadata"]["namespace"] = "default"  # as the API server adds it
    return _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]


def containers(cluster):
    return [each for template in templates(cluster) for each in template["spec"]["containers"]]


def built_in_secrets(cluster):
    variables = (each for container in containers(cluster) for each in container.get("env", []))
    return {each["name"] for each in variables if is_secret_name(each["name"]) and "value" in each}


def exposed(cluster):
    head = cluster["spec"]["headGroupSpec"]
    ports = (port for container in containers(cluster) for port in container.get("ports", []))
    return bool(
        head["serviceType"] != "ClusterIP"
        or head.keys() & {"enableIngress", "headService"}
        or any(template["spec"].get("hostNetwork") for template in templates(cluster))
        or any("hostPort" in port for port in ports)
    )


def test_the_pod_templates_are_valid():
    validate_pods(load("raycluster"))


@pytest.mark.parametrize(
    ("old", "new"),
    [("containerPort: 6379", "containerPort: gcs"), ("tolerations:", "toleration:")],
)
def test_a_broken_pod_template_is_refused(old, new):
    with pytest.raises(ValidationError):
        validate_pods(load("raycluster", old, new))


def test_the_network_policy_is_valid_and_admits_only_the_cluster():
    policy = load("networkpolicy")
    validate(policy, KUBERNETES, strict=True)
    pods = {"matchLabels": {"ray.io/cluster": load("raycluster")["metadata"]["name"]}}
    assert policy["spec"]["podSelector"] == pods
    assert policy["spec"]["ingress"] == [{"from": [{"podSelector": pods}]}]
    with pytest.raises(ValidationError):
        validate(load("networkpolicy", "policyTypes:", "types:"), KUBERNETES, strict=True)


def test_the_autoscaler_grows_cpu_and_gpu_workers_from_zero():
    types = node_types(load("raycluster"))
    assert types["headgroup"]["resources"]["CPU"] == 0
    for name, gpus in [("cpu", 0), ("gpu", 1)]:
        assert types[name]["min_workers"] == 0 < types[name]["max_workers"]
        assert types[name]["resources"].get("GPU", 0) == gpus
        assert (types[name]["labels"].get(GPU_ONLY) == "true") == bool(gpus)
    with pytest.raises(KeyError, match="maxReplicas"):
        node_types(load("raycluster", "maxReplicas", "maximum"))


def test_the_ray_version_is_that_of_the_image():
    assert load("raycluster")["spec"]["rayVersion"] == version("ray")


def test_every_secret_comes_from_the_user():
    cluster = load("raycluster")
    assert cluster["spec"]["authOptions"] == {"mode": "token", "secretName": "shardline-ray"}
    for container in containers(cluster):
        assert container["envFrom"] == [{"secretRef": {"name": "shardline-s3"}}]
    assert built_in_secrets(cluster) == set()
    broken = load("raycluster", "name: SHARDLINE_CACHE_BYTES", "name: RAY_AUTH_TOKEN")
    assert built_in_secrets(broken) == {"RAY_AUTH_TOKEN"}


def test_no_port_is_open_outside_the_cluster():
    assert not exposed(load("raycluster"))
    assert exposed(load("raycluster", "ClusterIP", "LoadBalancer"))
    assert exposed(load("raycluster", "containerPort: 8265", "containerPort: 8265, hostPort: 80"))
