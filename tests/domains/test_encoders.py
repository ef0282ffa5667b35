"""The pretrained domains, on tiny random encoders that need no download."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from adaprl.randomness import Stream
from adaprl.training import train
from benchmarks.age import ImageEncoder, split_faces
from benchmarks.catalog.index import BUILT_IN
from benchmarks.common import cache
from benchmarks.common.encoders import TINY
from benchmarks.core.dataset import Context, Files
from benchmarks.nlu import TextEncoder, tokenise
from data_prep import agedb

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)
LOSS = {"alpha": 0.1, "kind": "mae", "threshold": 0.3, "sparsity": 0.0}


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("name", "optimizer"), [("agedb", "adam"), ("jigsaw", "lamb")])
def test_the_paper_profile_fine_tunes_the_encoder(generated_dir, tmp_path, name, optimizer, device):
    small = {"encoder": TINY, "image_size": 32, "tokens": 24, "epochs": 6, "batch_size": 24}
    dataset = BUILT_IN.trained(name)
    usual = dataset.protocol("paper").settings
    settings = usual.read(usual.as_values() | small | {"learning_rate": 0.01})
    problem = dataset.problem(settings, 0, Context(Files(generated_dir, tmp_path), device))
    schedule = replace(settings.schedule(device), patience=6)
    assert schedule.optimizer == optimizer
    assert (schedule.precision == "float32") == (device == "cpu")
    with Stream(0, "main", torch.device(device)):
        untrained = problem.build(False)

    objective = BUILT_IN.method("l2+adaprl").objective(LOSS)
    parts = problem.training, problem.validation
    trained = train(problem.build, objective, *parts, schedule, seed=0, device=device)
    assert trained.history[-1]["l2"] < 0.9 * trained.history[0]["l2"]
    layers = zip(untrained.trunk.parameters(), trained.main.trunk.parameters(), strict=True)
    assert all(not torch.equal(before, after.cpu()) for before, after in layers if before.dim() > 1)


def test_no_person_of_agedb_is_in_two_parts(generated_dir, tmp_path):
    faces = agedb.load(generated_dir, tmp_path)
    parts = split_faces(faces)
    people = [{faces.names[row].split("_")[1] for row in part} for part in parts]
    assert sum(map(len, people)) == len(set.union(*people)) < len(faces) / 2
    assert [len(part) / len(faces) for part in parts] == pytest.approx([0.6, 0.2, 0.2], abs=0.07)


def test_empty_long_and_multi_line_texts_encode_alike_in_any_batch():
    ids, lengths = tokenise(TINY, ["", "word " * 10_000, "two\nlines é"], 16)
    assert lengths.tolist() == [2, 16, 14]
    encoder = TextEncoder(TINY).eval()
    alone = torch.cat([encoder(ids[k : k + 1], lengths[k : k + 1]) for k in range(3)])
    torch.testing.assert_close(encoder(ids, lengths), alone)


def test_the_encoders_neither_read_nor_upload_values_in_a_step(monkeypatch):
    texts, images = TextEncoder(TINY).to("meta"), ImageEncoder(TINY).to("meta")
    tokens = [each.to("meta") for each in tokenise(TINY, ["a", "bcd"], 8)]
    monkeypatch.delattr(torch, "tensor")
    monkeypatch.setattr(torch.Tensor, "new_tensor", None)
    assert texts(*tokens).shape == (2, 16)
    assert images(torch.empty(2, 32, 32, 3, dtype=torch.uint8, device="meta")).shape == (2, 16)


def test_cached_rows_are_computed_once_and_resume(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "CHUNK_ROWS", 4)
    asked = []

    def compute(rows):
        asked.append(rows.start)
        if asked == [0, 4]:
            raise KeyboardInterrupt
        return np.array(rows)

    with pytest.raises(KeyboardInterrupt):
        cache.cached_rows(tmp_path, "source", 10, compute, "rows")
    for _ in range(2):
        assert cache.cached_rows(tmp_path, "source", 10, compute, "rows").tolist() == list(
            range(10)
        )
    assert asked == [0, 4, 4, 8]
    assert cache.cached_rows(tmp_path, "another", 2, lambda _: np.ones(2), "rows").tolist() == [
        1,
        1,
    ]
