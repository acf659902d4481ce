from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from tests.support import raw
from tests.support.rows import BOX_ROW, make_row, numbered_group, numbered_pairs
from tests.support.servers import Server, wait_until
from trackscore import Client


def total(server, name, **labels):
    families = text_string_to_metric_families(urlopen(server.metrics_url).read().decode())
    samples = [
        sample for family in families for sample in family.samples if sample.name == f"trackscore_{name}"
    ]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def test_metrics_are_summed_over_workers_and_outlive_them():
    with Server("--workers=2", "--metrics-port=0") as server:
        with Client(server.target, on_error="mask") as client:
            odd = [
                (BOX_ROW, ["no", "<answer>{</answer>", ""]),
                (make_row("box", []), ["x"]),
                ({"task": 1}, ["x"]),
            ]
            list(client.score_groups([*numbered_pairs(range(400)), *odd]))
        low_rewards = sum(reward <= 0.5 for index in range(400) for reward in numbered_group(index)[1])
        assert total(server, "rollouts_total", verifier="tracks") == 1203
        assert total(server, "reward_bucket", le="0.5") == low_rewards + 3
        assert total(server, "format_failures_total", reason="no_answer") == 2
        assert total(server, "format_failures_total", reason="invalid_json") == 1
        assert total(server, "invalid_rows_total") == 2
        assert total(server, "group_seconds_count") == 401

        with raw.connect(server.target) as stub:
            streams = [raw.OpenStream(stub) for _ in range(3)]
            wait_until(lambda: total(server, "calls_in_flight") == len(streams))
            for worker in server.workers():
                worker.kill()
            wait_until(lambda: total(server, "calls_in_flight") == 0)
        assert total(server, "rollouts_total") == 1203
