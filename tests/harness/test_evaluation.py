import numpy as np
import pytest
import torch
from scipy.stats import spearmanr

from benchmarks.common.provenance import code_digest
from benchmarks.harness import evaluation
from benchmarks.harness.cluster import Worker, admit


def test_calibration_matches_a_direct_count_and_scipy():
    random = np.random.default_rng(0)
    sigma = random.uniform(0.5, 2, 1000)
    error = sigma * random.normal(size=1000)
    calibration = evaluation.Calibration(1000)
    for parts in zip(torch.tensor(error).split(64), torch.tensor(sigma).split(64), strict=True):
        calibration.add(*parts)
    result = calibration.result()
    assert result["within_1_sigma"] == np.mean(abs(error) <= sigma)
    assert result["within_2_sigma"] == np.mean(abs(error) <= 2 * sigma)
    assert result["rank_correlation"] == pytest.approx(spearmanr(sigma, abs(error)).statistic)
    top = abs(error)[sigma.argsort()[900:]]
    assert result["error_by_bin"][-1][2] == pytest.approx(np.median(top), rel=1e-3)


def test_thinning_does_not_depend_on_the_batches_and_spares_the_coverage(monkeypatch):
    monkeypatch.setattr(evaluation, "_MOST_RANKED", 50)
    error, sigma = torch.rand(2, 1000, generator=torch.Generator().manual_seed(0))
    results = []
    for size in (7, 1000):
        calibration = evaluation.Calibration(1000)
        for parts in zip(error.split(size), sigma.split(size), strict=True):
            calibration.add(*parts)
        results.append(calibration.result())
    assert results[0] == results[1]
    assert results[0]["within_1_sigma"] == (error <= sigma).sum().item() / 1000


def test_workers_share_gpus_as_far_as_there_is_room_and_other_code_is_refused():
    answer = {"code": code_digest(), "gpus": {"first": 2, "second": 1}}
    workers = []
    # Under SLURM, another job on the host calls another GPU number 0.
    for each in (answer, answer, answer | {"gpus": {"third": 1}}, answer, answer):
        workers.append(admit(each, "auto", workers))
    assert [worker.gpu for worker in workers[:4]] == ["first", "second", "third", "first"]
    assert [worker.device for worker in workers[:4]] == ["cuda:0", "cuda:1", "cuda:0", "cuda:0"]
    assert workers[4].refusal == "it has no free GPU"
    assert admit(answer | {"gpus": {}}, "auto", workers) == Worker("cpu")
    assert "its code is old" in admit(answer | {"code": "old"}, "cpu", []).refusal
