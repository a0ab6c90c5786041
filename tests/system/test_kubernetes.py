"""The Kustomize layouts: built by kubectl, and checked with no cluster."""

import re
from pathlib import Path

import pytest
import yaml
from kubernetes import client
from postgres import postgres
from programs import BUILD, ROOT, certify, curl, image_settings, run

SIMPLE_TYPES = {"str": str, "int": int, "bool": bool, "object": object}


def build(layout):
    built = run("kubectl", "kustomize", ROOT / "deploy/kubernetes" / layout).stdout
    return {resource["kind"]: resource for resource in yaml.safe_load_all(built)}


def check_schema(value, type_name):
    """Against the classes that Kubernetes generates from its API's schema."""
    if inner := re.fullmatch(r"(?:list\[|dict\(str, )(.*).", type_name):
        for item in value if type_name.startswith("list") else value.values():
            check_schema(item, inner[1])
    elif type_name in SIMPLE_TYPES:
        assert isinstance(value, SIMPLE_TYPES[type_name]), f"{value!r} is not a {type_name}"
    else:
        model = getattr(client, type_name)
        names = {key: name for name, key in model.attribute_map.items()}
        assert value.keys() <= names.keys(), f"{type_name} has no {value.keys() - names.keys()}"
        model(**{names[key]: item for key, item in value.items()})  # Refuses absent fields.
        for key, item in value.items():
            check_schema(item, model.openapi_types[names[key]])


@pytest.mark.parametrize("layout", ["single", "replicas"])
def test_resources_fit_the_schema_and_each_other(layout):
    resources = build(layout)
    for kind, resource in resources.items():
        check_schema(resource, resource["apiVersion"].split("/")[-1].upper() + kind)
    with pytest.raises(AssertionError, match="has no"):
        check_schema({"spec": {"selectors": {}}}, "V1Service")

    deployment = resources["Deployment"]["spec"]
    labels = deployment["template"]["metadata"]["labels"]
    volumes = {volume["name"]: volume for volume in deployment["template"]["spec"]["volumes"]}
    assert resources["Service"]["spec"]["selector"] == labels
    assert resources["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"] == labels
    if layout == "single":
        claim = resources["PersistentVolumeClaim"]["metadata"]["name"]
        assert volumes["data"]["persistentVolumeClaim"]["claimName"] == claim
        assert (deployment["replicas"], deployment["strategy"]["type"]) == (1, "Recreate")
    else:
        assert resources["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == labels
        assert "replicas" not in deployment, "each apply would undo the autoscaler's choice"


@pytest.mark.parametrize("layout", ["single", "replicas"])
def test_the_pods_settings_start_a_server_that_passes_its_probes(
    layout, start_server, points, tmp_path
):
    pod = build(layout)["Deployment"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    image = image_settings()
    ports = {port["name"]: f"0.0.0.0:{port['containerPort']}" for port in container["ports"]}
    assert ports == {"grpc": image["LEARND_LISTEN"], "metrics": image["LEARND_METRICS_LISTEN"]}
    assert f"USER {pod['securityContext']['runAsUser']}:" in (ROOT / "Dockerfile").read_text()

    # Folders stand in for the volumes, and the secrets are as docs/kubernetes.md makes them.
    mounts = {mount["mountPath"]: tmp_path / mount["name"] for mount in container["volumeMounts"]}
    assert {folder.name for folder in mounts.values()} == {v["name"] for v in pod["volumes"]}
    for folder in mounts.values():
        folder.mkdir()
    add = ["token", "add", "admin", "--rights", "admin", "--tokens", tmp_path / "tokens/tokens"]
    (tmp_path / "admin.token").write_text(run(BUILD / "bin/learnd", *add).stdout)
    certificate, _ = certify(tmp_path / "tls", "tls")

    def outside(value):
        for path, folder in mounts.items():
            if Path(value).is_relative_to(path):
                return folder / Path(value).relative_to(path)
        assert not value.startswith("/"), f"{value} is on the read-only root"
        return re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", value)

    with postgres() as (url, _):
        settings = image | {each["name"]: each.get("value", url) for each in container["env"]}
        assert settings.keys() <= set(
            re.findall(r"LEARND_\w+", run(BUILD / "bin/learnd", "-h").stdout)
        )
        variables = [f"{name}={outside(value)}" for name, value in settings.items()]
        server = start_server(command=["env", *variables, BUILD / "bin/learnd"])
        assert server.addresses["store"].startswith("postgresql:") == (layout == "replicas")
        for probe in ("livenessProbe", "readinessProbe"):
            request = container[probe]["httpGet"]
            assert curl(f"http://{server.addresses[request['port']]}{request['path']}")[0] == 200
        credentials = ["--tls-ca", certificate, "--token-file", tmp_path / "admin.token"]
        server.learnctl(*credentials, "train", "m", points, "--target", "side")
        assert server.stop() == 0
