"""`kubectl kustomize` only renders files. No test here reaches a cluster."""

import base64
import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from lumamark.cli.serve import serve
from lumamark.records import Registry
from lumamark_calibration.bench.server.launching import serving
from tests.runtime.server.support import KEY, get, post, program

DEPLOY = Path(__file__).parents[2] / "deploy"
VERSION = "1.33"


@pytest.fixture
def objects(key_file):
    shutil.copytree(
        DEPLOY / "kubernetes", key_file.parent, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.key")
    )
    rendered = subprocess.check_output([program("kubectl"), "kustomize", key_file.parent])
    return {each["kind"]: each for each in yaml.safe_load_all(rendered)}


def test_every_object_fits_its_schema(objects):
    assert set(objects) == {"Deployment", "Service", "HorizontalPodAutoscaler", "Secret"}
    for each in objects.values():
        kubernetes_validate.validate(each, VERSION, strict=True)
    objects["Deployment"]["spec"]["misspelt"] = 1
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(objects["Deployment"], VERSION, strict=True)


def test_the_objects_name_each_other(objects):
    deployment, service = objects["Deployment"], objects["Service"]["spec"]
    pod = deployment["spec"]["template"]
    (port,) = pod["spec"]["containers"][0]["ports"]
    assert service["selector"] == deployment["spec"]["selector"]["matchLabels"] == pod["metadata"]["labels"]
    assert service["ports"][0]["targetPort"] == port["name"]
    assert port["containerPort"] == next(option.default for option in serve.params if option.name == "port")
    assert (
        objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"] == deployment["metadata"]["name"]
    )


def test_two_pods_share_a_registry_and_their_probes_pass(
    objects, tmp_path, postgres, recorded, title_read_by
):
    pod, secret = objects["Deployment"]["spec"]["template"]["spec"], objects["Secret"]
    (container,) = pod["containers"]
    volume = next(
        v for v in pod["volumes"] if v.get("secret", {}).get("secretName") == secret["metadata"]["name"]
    )
    mount = next(each["mountPath"] for each in container["volumeMounts"] if each["name"] == volume["name"])
    (folder := tmp_path / "mounted").mkdir()
    for name, content in secret["data"].items():
        (folder / name).write_bytes(base64.b64decode(content))
    arguments = [
        argument.replace(mount, str(folder)).replace("$(NAMESPACE)", "news") for argument in container["args"]
    ]
    required = [
        each["name"]
        for each in container["env"]
        if (source := each["valueFrom"].get("secretKeyRef")) and not source.get("optional")
    ]
    environment = dict(zip(required, [postgres.new_database()], strict=True))
    with Registry(recorded / "fleet.db") as registry:
        lines = b"".join(entry.record.to_bytes() for entry, _ in registry.entries(KEY))
    with serving(arguments, environment) as first, serving(arguments, environment) as second:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert get(first, container[probe]["httpGet"]["path"]).status == 200
        service = objects["Service"]["metadata"]["name"]
        hosts = (service, f"{service}.news.svc.cluster.local", f"{service}.example")
        assert [get(first, "/", [("Host", host)]).status for host in hosts] == [200, 200, 421]
        assert get(first, "/v1/info").json()["key_ids"] == [KEY.id]
        assert post(first, "/v1/records", lines).json()["added"] == 1
        assert title_read_by(second) == "Cup"
