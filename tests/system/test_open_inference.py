"""The Open Inference Protocol, as tritonclient, grpcurl and curl speak it."""

import gzip
import io
import json
import ssl

import numpy as np
import pandas as pd
import pytest
import tritonclient.grpc
import tritonclient.http
from programs import BUILD, curl, run
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ROWS = np.array([[0.5, 0.75], [-0.5, -0.25], [0.25, np.nan]])


@pytest.fixture
def server(start_server, points):
    server = start_server("--http-listen", "127.0.0.1:0")
    server.learnctl("train", "m", points, "--target", "side")
    return server


class Triton:
    """One of tritonclient's clients, sending tensors as binary or, over HTTP, as JSON."""

    def __init__(self, way, server, **options):
        self.module = tritonclient.grpc if way == "grpc" else tritonclient.http
        self.encoding = {"binary_data": False} if way == "json" else {}
        address = server.addresses["grpc" if way == "grpc" else "http"]
        self.client = self.module.InferenceServerClient(address, **options)
        self.as_dict = {"as_json": True} if way == "grpc" else {}

    def infer(self, model, tensors, outputs=(), **options):
        inputs = []
        for name, array in tensors.items():
            inputs.append(
                self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
            )
            inputs[-1].set_data_from_numpy(array, **self.encoding)
        wanted = [self.module.InferRequestedOutput(name, **self.encoding) for name in outputs]
        return self.client.infer(model, inputs, outputs=wanted, **options)


@pytest.fixture(params=["grpc", "binary", "json"])
def triton(request, server):
    triton = Triton(request.param, server)
    yield triton
    triton.client.close()


def native(server, model, frame):
    printed = server.learnctl("predict", model, "-", input=frame.to_csv(index=False)).stdout
    return pd.read_csv(io.StringIO(printed), float_precision="round_trip")


def texts(array):
    return [text.decode() if isinstance(text, bytes) else text for text in array]


def post(server, body, *options, path="m/infer"):
    url = f"http://{server.addresses['http']}/v2/models/{path}"
    status, reply = curl(url, *options, "-d", body if isinstance(body, str) else json.dumps(body))
    return status, json.loads(reply)


def tensor(data, shape, datatype="FP64", name="input"):
    return {"inputs": [{"name": name, "shape": shape, "datatype": datatype, "data": data}]}


def test_health_and_metadata(triton):
    client = triton.client
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("m") and client.is_model_ready("m", "1")
    assert not client.is_model_ready("m", "2") and not client.is_model_ready("absent")
    assert client.get_server_metadata(**triton.as_dict)["name"] == "learnd"
    metadata = client.get_model_metadata("m", **triton.as_dict)
    assert metadata["versions"] == ["1"]
    assert [
        (each["name"], each["datatype"], [int(length) for length in each["shape"]])
        for each in metadata["inputs"] + metadata["outputs"]
    ] == [
        ("a", "FP64", [-1]),
        ("b", "FP64", [-1]),
        ("prediction", "BYTES", [-1]),
        ("probabilities", "FP64", [-1, 2]),
        ("labels", "BYTES", [2]),
    ]


def test_both_forms_of_input_equal_the_native_prediction(triton, server):
    rows = ROWS[:2] if triton.encoding else ROWS  # JSON has no NaN.
    expected = native(server, "m", pd.DataFrame(rows, columns=["a", "b"]))
    named = {"unused": rows, "b": rows[:, 1:].copy(), "a": rows[:, 0].copy()}
    for tensors in ({"input": rows}, named):
        for outputs in ((), ("labels", "probabilities", "prediction")):
            result = triton.infer("m", tensors, outputs, request_id="7")
            assert texts(result.as_numpy("prediction")) == list(expected["prediction"])
            columns = ["p_" + label for label in texts(result.as_numpy("labels"))]
            assert (result.as_numpy("probabilities") == expected[columns].to_numpy()).all()
            response = result.get_response(**triton.as_dict)
            assert (response["id"], response["model_version"]) == ("7", "1")
    assert triton.infer("m", {"input": rows[:0]}).as_numpy("prediction").shape == (0,)


def test_every_datatype(triton):
    def probabilities(rows):
        return triton.infer("m", {"input": rows}, ["probabilities"]).as_numpy("probabilities")

    for rows, types in [
        ([[1, 0], [0, 0]], "? u1 u2 u4 u8"),
        ([[-1, 0], [3, -2]], "i1 i2 i4 i8"),
        ([[-0.375, 2**-20], [0.5, -0.25]], "f2 f4"),
    ]:
        expected = probabilities(np.array(rows, float))
        for dtype in types.split():
            assert probabilities(np.array(rows, dtype)) == pytest.approx(expected, rel=1e-6), dtype


def test_categories_booleans_long_ids_vectors_and_sparse_rows(triton, server, tmp_path):
    ids = np.array([2**53 + 1, 2**53])
    frame = pd.DataFrame({"town": ["Zürich", "Oslo"], "member": [True, False], "shop": ids})
    training = pd.concat([frame] * 20).assign(y=[1.5, 30.25] * 20).to_csv(index=False)
    flags = ["--target", "y", "--type", "shop=category", "--learner", "linear(l2=1)"]
    server.learnctl("train", "mixed", "-", *flags, input=training)
    tensors = {
        "town": np.array([town.encode() for town in frame["town"]], object),
        "member": frame["member"].to_numpy(),
        "shop": ids,
    }
    expected = list(native(server, "mixed", frame)["prediction"])
    assert list(triton.infer("mixed", tensors).as_numpy("prediction")) == expected
    with pytest.raises(InferenceServerException, match="one tensor for each column"):
        triton.infer("mixed", {"input": np.zeros((1, 3))})

    for name, lines in [
        ("rows.jsonl", '{"x": [1, 0, 0, 0], "label": 1}\n{"x": [0, 0, 0, 1], "label": 0}\n'),
        ("rows.libsvm", "1 0:1\n0 3:1\n"),
    ]:
        (tmp_path / name).write_text(lines * 20)
        server.learnctl("train", name, tmp_path / name, "--target", "label")
        result = triton.infer(name, {"input": np.eye(4)[[3, 0]].reshape(2, 2, 2)})
        assert texts(result.as_numpy("prediction")) == ["0", "1"]


def test_versions_aliases_live_heads_and_parameters(triton, server, points):
    server.learnctl("model", "alias", "m@1", "stable")
    server.learnctl("train", "m", points, "--target", "side")
    server.learnctl("stream", "live", points, "--target", "side")
    server.learnctl(
        "train", "line", points, "--target", "a", "--ignore", "side", "--learner", "linear"
    )
    rows = {"input": ROWS[:2]}

    def response(model, **options):
        return triton.infer(model, rows, **options).get_response(**triton.as_dict)

    assert [response("m", model_version=v)["model_version"] for v in ("", "1", "stable")] == [
        *"211"
    ]
    assert "400" in str(response("live", parameters={"min_position": 400})["parameters"])
    with pytest.raises(InferenceServerException, match="before min_position 401"):
        response("live", parameters={"min_position": 401})
    bounds = triton.infer("line", {"b": np.zeros(1)}, parameters={"interval": "0.9"})
    assert bounds.as_numpy("lower") < bounds.as_numpy("prediction") < bounds.as_numpy("upper")


def test_errors_name_their_cause(triton):
    rows = ROWS[:2]
    for model, tensors, outputs, words in [
        ("absent", {"input": rows}, (), '"absent"'),
        ("m", {"input": np.zeros((2, 3))}, (), r"\[2, 3\] must be \[rows, 2\]"),
        ("m", {"a": rows[0], "B": rows[0]}, (), 'needs column "b".*"B"'),
        ("m", {"a": rows[0], "b": np.zeros(3)}, (), '"b"'),
        ("m", {"a": rows, "b": rows}, (), r"must be \[rows\] or"),
        ("m", {"a": rows[0], "b": np.array([b"1", b"x"], object)}, (), "row 2.*not a number"),
        ("m", {"input": rows}, ["score"], 'no output "score", only "prediction"'),
    ]:
        with pytest.raises(InferenceServerException, match=words):
            triton.infer(model, tensors, outputs)


def test_grpcurl_with_typed_contents(server):
    def infer(*inputs, **more):
        request = json.dumps({"model_name": "m", "inputs": inputs, **more})
        method = "inference.GRPCInferenceService/ModelInfer"
        return run("grpcurl", "-plaintext", "-d", request, server.address, method, check=False)

    a = {"name": "a", "datatype": "FP32", "shape": [1], "contents": {"fp32_contents": [0.5]}}
    b = {"name": "b", "datatype": "INT8", "shape": [1], "contents": {"int_contents": [1]}}
    outputs = json.loads(infer(a, b).stdout)["outputs"]
    assert outputs[0]["contents"] == {"bytes_contents": ["dXA="]}
    assert sum(outputs[1]["contents"]["fp64_contents"]) == pytest.approx(1)

    raw = {"name": "a", "shape": [1]}
    for done, words in [
        (infer(a | {"datatype": "FP64"}, b), "0 elements of type FP64"),
        (infer(a, a), '"a"'),
        (infer(a, b, raw_input_contents=["AAAAAA=="]), "2 inputs have 1 raw"),
        (infer(a, raw_input_contents=["AAAAAA=="]), "it has contents"),
        (infer(raw | {"datatype": "FP32"}, raw_input_contents=["AAAA"]), "3 bytes"),
        (infer(raw | {"datatype": "BYTES"}, raw_input_contents=["/////w=="]), "cut short"),
        (infer(raw | {"datatype": "BYTES"}, raw_input_contents=["AQAAAP8="]), "not UTF-8"),
    ]:
        assert "InvalidArgument" in done.stderr and words in done.stderr


def test_curl_with_flat_nested_and_missing_data(server):
    expected = native(server, "m", pd.DataFrame(ROWS, columns=["a", "b"]))
    nested = [[0.5, 0.75], [-0.5, -0.25], [0.25, None]]
    for data in (nested, sum(nested, [])):
        status, reply = post(server, tensor(data, [3, 2]), path="m/versions/1/infer")
        assert status == 200
        assert reply["outputs"][1]["data"] == list(expected[["p_down", "p_up"]].to_numpy().flat)


def test_bad_rest_requests_get_a_status_and_a_cause(server, tmp_path):
    for body, words in [
        ("{", "not JSON"),
        ("[]", '"inputs"'),
        ({"inputs": []}, 'needs column "a"'),
        ({"inputs": [{"name": "input"}]}, '"datatype"'),
        (tensor([float("nan"), 1], [1, 2]), "as null"),
        (tensor([[1, 2, 3], [4]], [2, 2]), "nested as its shape"),
        (tensor([1, "x"], [1, 2]), "not a value of its datatype"),
        (tensor([1, 2.5], [1, 2], "INT32"), "not a value of its datatype"),
        (tensor([1, 2], [1, 2], "float"), 'datatype "float"'),
        (tensor([1, 2], [2, 2]), "do not make the shape"),
        (tensor([1, 2], []), "number of rows"),
        (tensor([1, 2], [-1, 2]), "number of rows"),
        (tensor([], [2**62, 4]), "do not make the shape"),
        (tensor([], [0, 2**32, 2**32]), "number of rows"),
        (tensor([1, 2], [1, 2]) | {"parameters": {"min_position": -1}}, "min_position"),
    ]:
        status, reply = post(server, body)
        assert status == 400 and words in reply["error"], body
    good = tensor([1, 2], [1, 2])
    assert post(server, good, "-H", "Inference-Header-Content-Length: 999")[0] == 400
    assert post(server, good, path="absent/infer")[0] == 404
    assert post(server, good, path="m/other")[0] == 404
    assert post(server, good, "--path-as-is", path="../infer")[0] == 400
    assert post(server, good, path="m")[0] == 405

    # The limit counts what the body unpacks to.
    url = f"http://{server.addresses['http']}/v2/models/m/infer"
    packed = ["-H", "Content-Encoding: gzip", "--data-binary", f"@{tmp_path / 'body'}"]
    for padding, status in ((1 << 20, 200), (65 << 20, 413)):
        (tmp_path / "body").write_bytes(gzip.compress(json.dumps(good).encode() + b" " * padding))
        assert curl(url, *packed)[0] == status


def test_tls_and_tokens_on_both_protocols(start_server, points, tmp_path):
    made = tmp_path / "credentials"
    tokens = {}
    for name, rights, models in (("web", "predict", "m"), ("feed", "update", "*")):
        add = ["token", "add", name, "--rights", rights, "--models", models, "--credentials", made]
        tokens[name] = "Bearer " + run(BUILD / "bin/learnd", *add).stdout.strip()
    server = start_server("--http-listen", "127.0.0.1:0", "--credentials", made)
    certificate = str(made / "server.crt")
    for model in ("m", "other"):
        admin = ["--tls-ca", certificate, "--token-file", made / "admin.token"]
        server.learnctl(*admin, "stream", model, points, "--target", "side")

    def trusting(**_):
        return ssl.create_default_context(cafile=certificate)

    for triton in (
        Triton("grpc", server, ssl=True, root_certificates=certificate),
        Triton("binary", server, ssl=True, ssl_context_factory=trusting),
    ):
        assert triton.client.is_server_ready()
        triton.infer("m", {"input": ROWS}, headers={"authorization": tokens["web"]})
        with pytest.raises(InferenceServerException, match="needs a token"):
            triton.infer("m", {"input": ROWS})
        triton.client.close()

    def call(path, token=None):
        options = ["--cacert", certificate, *(["-H", f"Authorization: {token}"] if token else [])]
        if path.endswith("infer"):
            options += ["-d", json.dumps(tensor([1, 2], [1, 2]))]
        return curl(f"https://{server.addresses['http']}{path}", *options)

    assert call("/v2/health/live")[0] == call("/v2/health/ready")[0] == 200
    for action in ("", "/ready", "/infer"):
        callers = (None, "Bearer wrong", tokens["feed"], tokens["web"])
        assert [call("/v2/models/m" + action, each)[0] for each in callers] == [401, 401, 403, 200]
        for model in ("other", "absent", "other/versions/1"):
            assert call(f"/v2/models/{model}{action}", tokens["web"])[0] == 403
    assert [call(path)[0] for path in ("/v2", "/metrics", "/absent")] == [401] * 3
    metrics = call("/metrics", tokens["web"])[1]
    assert 'model="m"' in metrics and 'model="other"' not in metrics
