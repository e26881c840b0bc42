"""The model repositories in a real tritonserver, whose Python has NumPy 1.x and none of the `server` extra."""

import json
import os
import socket
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from lumamark import files
from lumamark.records import Registry
from lumamark_calibration.bench.server.launching import Client, Request
from tests.runtime.server.support import KEY, PAYLOAD, get, marked, marker, plain, wait_until

REPOSITORY = Path(__file__).parents[2]


@contextmanager
def started(tmp_path_factory, site=None, **options):
    if not os.environ.get("LUMAMARK_DEPLOY_TOOLS"):
        pytest.skip("needs tritonserver: run `.ci/deploy-tools FOLDER`, and set LUMAMARK_DEPLOY_TOOLS")
    tools = Path(os.environ["LUMAMARK_DEPLOY_TOOLS"]).resolve()
    home = tools / "triton/pytriton/tritonserver"
    KEY.save(key_file := tmp_path_factory.mktemp("triton") / "fleet.key")
    Registry(key_file.with_name("fleet.db"), create=True).close()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        server = SimpleNamespace(port=probe.getsockname()[1])
    command = [
        home / "bin/tritonserver",
        *(f"--model-repository={REPOSITORY}/deploy/triton/{name}" for name in ("reading", "stamping")),
        *(f"--backend-directory={home}/backends", "--model-load-thread-count=1"),
        *(
            "--http-address=127.0.0.1",
            f"--http-port={server.port}",
            "--allow-grpc=false",
            "--allow-metrics=false",
        ),
    ]
    environment = {
        "PATH": os.defpath,
        "PYTHONPATH": os.pathsep.join([str(site or tools / "triton-site"), str(REPOSITORY / "runtime")]),
        "NUMBA_CACHE_DIR": str(tools / "kernels"),
        "OPENBLAS_NUM_THREADS": "1",
        "LUMAMARK_KEY": str(key_file),
        "LUMAMARK_REGISTRY": str(key_file.with_name("fleet.db")),
    }

    with subprocess.Popen(command, env=environment, **options) as server.process:
        try:
            yield server
        finally:
            server.process.terminate()


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    def is_ready():
        assert server.process.poll() is None
        with suppress(ConnectionError):
            return get(server, "/v2/health/ready").status == 200

    with started(tmp_path_factory) as server:
        wait_until(is_ready)
        yield server


def test_numpy_2_under_this_older_triton_is_named_at_the_start(tmp_path_factory):
    if np.__version__ < "2":
        pytest.skip("needs NumPy 2")
    site = Path(np.__file__).parents[1]
    with started(
        tmp_path_factory, site, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        assert (
            "Triton before 24.11 garbles every input under NumPy 2"
            in server.process.communicate(timeout=60)[0]
        )
        assert server.process.returncode


def infer(triton, model, **inputs):
    tensors = [
        {"name": name, "datatype": "UINT8", "shape": [len(value)], "data": list(value)}
        for name, value in inputs.items()
    ]
    with closing(Client(triton.port)) as client:
        answer = client.post(
            Request(f"/v2/models/{model}/infer", json.dumps({"inputs": tensors}).encode())
        ).json()
    return answer.get("error") or {output["name"]: output["data"] for output in answer["outputs"]}


def verify(triton, image):
    return json.loads(infer(triton, "lumamark_verify", IMAGE=image)["VERDICT"][0])


def test_it_reads_what_the_library_stamped_and_nothing_in_an_original(triton):
    assert verify(triton, marked())["payload"] == PAYLOAD.hex()
    assert verify(triton, plain()) == {
        "path": "-",
        **files.verify_bytes(marker(), plain()).record(),
        "error": None,
    }


@pytest.mark.parametrize("given", [{}, {"PAYLOAD": b"\0id\0"}])
def test_the_library_reads_what_it_stamped(triton, given):
    outputs = infer(triton, "lumamark_embed", IMAGE=plain(format="png"), **given)
    payload = files.verify_bytes(marker(), bytes(outputs["MARKED"])).result.payload
    assert payload == bytes(outputs["ID"]) == given.get("PAYLOAD", payload)


def test_what_it_stamps_has_a_record_whose_public_part_it_tells(triton):
    outputs = infer(triton, "lumamark_embed", IMAGE=plain(), FIELDS=b'{"title": "Cup", "customer": "Acme"}')
    listing = verify(triton, bytes(outputs["MARKED"]))["manifest"]
    assert (listing["status"], listing["fields"], listing["path"]) == ("copy", {"title": "Cup"}, None)
    assert "FIELDS is a JSON object" in infer(triton, "lumamark_embed", IMAGE=plain(), FIELDS=b"title=Cup")


def test_a_bad_picture_gets_its_cause(triton):
    assert "truncated JPEG" in infer(triton, "lumamark_verify", IMAGE=marked()[:2000])
    assert "already carries" in infer(triton, "lumamark_embed", IMAGE=marked())


def test_a_file_can_be_sent_as_it_is(triton):
    request = Request(
        "/v2/models/lumamark_verify/infer", marked(), (("Inference-Header-Content-Length", "0"),)
    )
    with closing(Client(triton.port)) as client:
        assert f'"payload": "{PAYLOAD.hex()}"'.encode() in client.post(request).body
