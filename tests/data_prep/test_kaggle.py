import inspect
import shutil
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

from data_prep import DataError, catalog, janestreet, transfer, utkface

KEY = "made-up-key"


@pytest.fixture
def client(monkeypatch, generated_dir, no_waits):
    """A stand-in for kagglehub, which raises its `errors` in turn and then serves files."""
    client = SimpleNamespace(errors=[], credentials=KEY, calls=[])

    def download(handle, **options):
        client.calls.append(options)
        print("the client's chatter")
        if client.errors:
            raise client.errors.pop(0)
        target = Path(options["output_dir"], options["path"])
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(next(generated_dir.glob(f"*/{options['path']}")), target)
        return str(target)

    client.dataset_download = client.competition_download = download
    config = SimpleNamespace(get_kaggle_credentials=lambda: client.credentials)
    monkeypatch.setitem(sys.modules, "kagglehub", client)
    monkeypatch.setitem(sys.modules, "kagglehub.config", config)
    monkeypatch.setattr(transfer, "_client_is_installed", lambda: True)
    return client


def http_error(status):
    return requests.HTTPError(f"refused {KEY}", response=SimpleNamespace(status_code=status))


def test_a_competition_is_fetched_despite_a_busy_server(client, tmp_path, capsys):
    client.errors = [http_error(503)]
    catalog.fetch("janestreet", tmp_path)
    assert len(janestreet.load(tmp_path, first_day=0)) == 7_860
    assert capsys.readouterr().out == ""


def test_without_credentials_only_public_data_is_fetched(client, tmp_path):
    client.credentials = None
    assert not catalog.SOURCES["janestreet"].can_fetch()
    with pytest.raises(DataError, match=r"No Kaggle credentials.*KAGGLE_API_TOKEN"):
        catalog.fetch("janestreet", tmp_path)
    assert client.calls == []
    assert catalog.SOURCES["jigsaw"].can_fetch()
    catalog.fetch("jigsaw", tmp_path)
    assert catalog.verify("jigsaw", tmp_path).endswith("usable, but expected 47,792 texts")


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (http_error(401), "rejected the credentials"),
        (http_error(403), "accept the rules at https://.*/rules"),
        (http_error(404), "HTTP 404"),
        (ValueError(KEY), "failed .ValueError"),
        (OSError("no TLS CA certificate bundle"), "failed .no TLS CA certificate bundle"),
    ],
)
def test_each_refusal_has_its_message_and_no_key(client, tmp_path, error, cause):
    client.errors = [error]
    with pytest.raises(DataError, match=f"(?s){cause}.*By hand") as raised:
        catalog.fetch("janestreet", tmp_path)
    assert KEY not in "".join(traceback.format_exception(raised.value))
    assert not catalog.SOURCES["janestreet"].is_present(tmp_path)


def test_without_the_client(client, monkeypatch, tmp_path):
    monkeypatch.setattr(transfer, "_client_is_installed", lambda: False)
    assert not catalog.SOURCES["jigsaw"].can_fetch()
    with pytest.raises(DataError, match=r'pip install "\.\[kaggle\]"'):
        catalog.fetch("jigsaw", tmp_path)


def test_utkface_keeps_one_of_the_uploads_folders(client, generated_dir, tmp_path):
    def download(handle, *, output_dir, **_):
        crop = next((generated_dir / "agedb" / "crops").iterdir())
        for name in ("UTKFace/1_a.jpg", "again/UTKFace/1_a.jpg", "crop_part1/2_b.jpg"):
            Path(output_dir, name).parent.mkdir(parents=True)
            shutil.copy(crop, Path(output_dir, name))
        return output_dir

    client.dataset_download = download
    catalog.fetch("utkface", tmp_path)
    assert utkface.load(tmp_path).names == ["1_a.jpg"]
    assert len(list(tmp_path.rglob("*.jpg"))) == 1


def test_in_a_notebook_the_files_are_copied_from_where_the_client_says(
    client, generated_dir, tmp_path
):
    cache = shutil.copytree(generated_dir / "jigsaw", tmp_path / "input")
    before = sorted(cache.iterdir())
    client.dataset_download = lambda handle, *, path, **_: str(cache / path)
    catalog.fetch("jigsaw", tmp_path / "data")
    assert catalog.SOURCES["jigsaw"].is_present(tmp_path / "data")
    assert sorted(cache.iterdir()) == before


def test_the_real_client_takes_the_arguments_that_we_pass(client, monkeypatch, tmp_path):
    catalog.fetch("jigsaw", tmp_path)
    monkeypatch.undo()
    real = pytest.importorskip("kagglehub")
    for function in (real.dataset_download, real.competition_download):
        assert set(client.calls[0]) <= set(inspect.signature(function).parameters)
