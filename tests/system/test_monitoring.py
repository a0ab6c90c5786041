"""The alerts, the dashboard and the Compose file, judged by Prometheus and Compose themselves."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from programs import CACHE, ROOT, curl, image_settings, run, wait_for

DEPLOY = ROOT / "deploy"
CONFIGURATION = DEPLOY / "prometheus/prometheus.yaml"
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yaml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((DEPLOY / "grafana/dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """The folder of Debian's prometheus and promtool, unpacked so that no service is started."""
    folder = CACHE / "prometheus"
    if not (folder / "usr/bin/promtool").exists():
        download = tmp_path_factory.mktemp("download")
        run("apt-get", "update", "-qq")
        run("apt-get", "download", "prometheus", cwd=download)
        run("dpkg-deb", "--extract", *download.glob("*.deb"), folder)
    return folder / "usr/bin"


@pytest.fixture
def ask_prometheus(tools, server, tmp_path):
    """A function from PromQL to its series, in a Prometheus that scrapes `server`."""
    settings = yaml.safe_load(CONFIGURATION.read_text())
    settings["global"] = {"scrape_interval": "200ms"}
    settings["rule_files"] = []
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [server.addresses["metrics"]]}]
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(settings))
    log = tmp_path / "prometheus.log"
    command = [
        *("setpriv", "--pdeathsig=KILL", tools / "prometheus", "--web.listen-address=127.0.0.1:0"),
        *("--config.file=prometheus.yaml", "--storage.tsdb.path=series"),
    ]
    with log.open("w") as errors, subprocess.Popen(command, cwd=tmp_path, stderr=errors) as process:
        try:
            wait_for(lambda: "ready to receive" in log.read_text(), "Prometheus")
            address = re.search(r'Listening on" address=(\S+)', log.read_text())[1]

            def ask(query):
                url = f"http://{address}/api/v1/query"
                status, body = curl(url, "--data-urlencode", f"query={query}")
                assert status == 200, body
                return json.loads(body)["data"]["result"]

            yield ask
        finally:
            process.kill()


def test_each_alert_fires_when_it_should_and_only_then(tools):
    cases = Path(__file__).with_name("alerts_test.yaml")
    run(tools / "promtool", "check", "config", CONFIGURATION)
    run(tools / "promtool", "test", "rules", cases)
    assert set(re.findall(r"alertname: (\w+)", cases.read_text())) == {r["alert"] for r in RULES}


def test_every_query_finds_data_in_a_real_server(tools, server, points, ask_prometheus):
    wait_for(lambda: ask_prometheus("learnd_store_up"), "a scrape")
    server.learnctl("train", "batch", points, "--target", "side")
    server.learnctl("stream", "live", points, "--target", "side")
    server.learnctl("train", "batch", points, "--target", "side")
    server.learnctl("model", "alias", "batch@1", "stable")
    server.learnctl("model", "split", "batch@2", "stable", "--shadow", "100")
    kept = server.learnctl("predict", "batch@stable", points, "--keep").stdout.splitlines()[1]
    labels = f"prediction_id,side\n{kept.split(',')[-1]},up\n"
    server.learnctl("stream", "batch", "-", "--late", input=labels)
    server.learnctl("model", "show", "absent", check=False)
    for query in QUERIES:
        filled = query.replace("$instance", ".*").replace("$__rate_interval", "5m")
        wait_for(lambda filled=filled: ask_prometheus(filled), query, seconds=20)

    variables = [variable["query"] for variable in DASHBOARD["templating"]["list"]]
    for name in set(re.findall(r"learnd_\w+", " ".join(variables + [r["expr"] for r in RULES]))):
        assert ask_prometheus(name), name
    assert not ask_prometheus(RULES[0]["expr"]), "the job is not named as the alerts expect"

    metrics = curl(f"http://{server.addresses['metrics']}/metrics")[1]
    run(tools / "promtool", "check", "metrics", input=metrics)
    manual = (ROOT / "docs/monitoring.md").read_text()
    for name in re.findall(r"# TYPE (\w+)", metrics) + [rule["alert"] for rule in RULES]:
        assert f"`{name}`" in manual


@pytest.mark.skipif("LEARND_TEST_DATA" not in os.environ, reason="needs the real data")
def test_flipped_spam_labels_fire_the_alert_until_they_are_rolled_back(server, ask_prometheus):
    [rule] = [rule["expr"] for rule in RULES if rule["alert"] == "LearndErrorsRising"]
    header, *rows = (
        (Path(os.environ["LEARND_TEST_DATA"]) / "text/sms_spam.tsv")
        .read_text()
        .splitlines(keepends=True)
    )
    flipped = [
        ("spam" + row[3:]) if row[0] == "h" else ("ham" + row[4:]) for row in rows[5000:5500]
    ]

    def send(producer, lines):
        flags = ["--format", "tsv", "--learner", "spam", "--target", header.split()[0]]
        server.learnctl(
            "stream", "sms", "-", *flags, "--producer", producer, input=header + "".join(lines)
        )

    send("honest", rows[:5000])
    wait_for(lambda: ask_prometheus("learnd_live_position == 5000"), "a scrape")
    assert not ask_prometheus(rule)
    send("liar", flipped)
    wait_for(lambda: ask_prometheus(rule), "the alert")
    server.learnctl("model", "rollback", "sms", "--without-producer", "liar")
    wait_for(lambda: not ask_prometheus(rule), "the alert's end")


def test_compose_keeps_the_volume_and_publishes_only_on_loopback():
    command = ["docker-compose", "-f", DEPLOY / "compose/compose.yaml", "config", "--format=json"]
    unset = run(*command, env=os.environ | {"GRAFANA_PASSWORD": ""}, check=False)
    assert unset.returncode != 0 and "choose a password" in unset.stderr
    project = json.loads(run(*command, env=os.environ | {"GRAFANA_PASSWORD": "x"}).stdout)
    services = project["services"]
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service["ports"])
        assert all(Path(v["source"]).is_file() for v in service["volumes"] if v["type"] == "bind")

    image = image_settings()
    [volume] = services["learnd"]["volumes"]
    assert volume["source"] in project["volumes"]
    assert Path(image["LEARND_DATA_DIR"]).is_relative_to(volume["target"])
    assert Path(services["learnd"]["build"]["context"]) == ROOT
    [job] = yaml.safe_load(CONFIGURATION.read_text())["scrape_configs"]
    port = image["LEARND_METRICS_LISTEN"].split(":")[1]
    assert job["static_configs"] == [{"targets": [f"learnd:{port}"]}]
    assert services["learnd"]["environment"]["LEARND_PUBLIC_METRICS"] == "true"
