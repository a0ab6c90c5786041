"""learnd.v1 as a stock client sees it, through reflection alone."""

import json

from programs import run


def test_predicts_from_typed_rows(server, points):
    server.learnctl("train", "m", points, "--target", "side")
    request = {"model": "m", "table": {"rows": [{"a": 0.9, "b": 0.8}, {"a": -0.9, "b": -0.8}]}}
    reply = run(
        "grpcurl",
        "-plaintext",
        "-d",
        json.dumps(request),
        server.address,
        "learnd.v1.Learnd/Predict",
    )
    rows = json.loads(reply.stdout)["table"]["rows"]
    assert [row["prediction"] for row in rows] == ["up", "down"]
