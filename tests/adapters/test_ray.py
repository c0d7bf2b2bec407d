import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

import poisoncurve
from poisoncurve.adapters import open_model
from poisoncurve.adapters import ray as cluster_adapter
from poisoncurve.study import load_study

LOOPBACK_ONLY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
SETTINGS = {"sentences": 12, "decoys": [0, 5], "items": 24, "max_output_tokens": 6}
OPTIONS = {"dtype": "float32", "retry_tokens": 0}


@pytest.fixture
def cluster(monkeypatch):
    for name, value in LOOPBACK_ONLY.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with tempfile.TemporaryDirectory() as folder:  # a short path, since Ray's sockets go in it
        monkeypatch.setenv("RAY_TMPDIR", folder)
        script = Path(__file__).with_name("ray_cluster.py")
        with subprocess.Popen(
            [sys.executable, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as head:
            yield head.stdout.readline().strip()


def test_two_nodes_give_the_trials_of_one_process_though_a_worker_is_killed(cluster, tiny, tmp_path, monkeypatch):
    import ray

    model, log, work = f"hf/{tiny()}", tmp_path / "calls", cluster_adapter._complete

    def logged(name, options, variant, batch):
        earlier = log.read_text().count("\n")
        with log.open("a") as file:
            file.write(f"{ray.get_runtime_context().get_node_id()} {os.getpid()} {len(batch)}\n")
        if earlier >= 2 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.2)
        return work(name, options, variant, batch)

    log.touch()
    monkeypatch.setattr(cluster_adapter, "_BATCH_REQUESTS", 6)
    monkeypatch.setattr(cluster_adapter, "_complete", logged)
    alone = poisoncurve.run("quick", model, tmp_path / "alone", model_options=OPTIONS, report=False, **SETTINGS)
    spread = cluster_adapter.spread(open_model(model, OPTIONS), cluster)
    together = poisoncurve.run("quick", spread, tmp_path / "together", report=False, **SETTINGS)

    assert together.rows == alone.rows
    assert len({trial["reply"] for trial in alone.rows}) > 24
    nodes, workers, sizes = zip(*(line.split() for line in log.read_text().splitlines()), strict=True)
    assert len(set(nodes)) == 2
    assert len(set(workers)) >= 3
    assert sum(map(int, sizes)) > len(alone.rows)


def test_a_worker_reloads_its_replica_for_other_settings(tiny, monkeypatch):
    monkeypatch.setattr(cluster_adapter, "_REPLICAS", {})
    for options in (OPTIONS, OPTIONS | {"temperature": 1}):
        model = open_model(f"hf/{tiny()}", options)
        assert cluster_adapter._complete(model.name, options, model.variant, []) == []
    assert len(cluster_adapter._REPLICAS) == 1
    with pytest.raises(poisoncurve.InputError, match="not those on the driver"):
        cluster_adapter._complete(model.name, options, model.variant | {"weights": "other"}, [])


def test_a_haystack_stays_whole_and_travels_without_its_pool():
    study = load_study("quick", {"decoys": 5, "items": 120})
    ask = study.build_arms()["raw"].ask
    requests = [next(ask(instance)) for instance in study.task.instances(study.task.conditions[0])]
    batches = list(cluster_adapter._batches(requests[::2] + requests[1::2]))
    haystacks = [{request.haystack.id for request in batch} for batch in batches]
    assert len(batches) > 1
    assert sum(map(len, haystacks)) == len(set().union(*haystacks)) == 20
    light = cluster_adapter._detached(batches[0])
    assert [request.prompt_hash for request in light] == [request.prompt_hash for request in batches[0]]
    assert all(len(request.haystack.pools[0]) == 1 for request in light)


def test_only_a_local_model_is_spread():
    with pytest.raises(poisoncurve.InputError, match="spreads a local model"):
        cluster_adapter.spread(open_model("sim/a"), "auto")
