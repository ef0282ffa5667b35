import gzip
import hashlib
import io
import random
import re
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from data_prep import DataError, catalog, clap2016, movielens, small_tabular, transfer


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return sorted(path.relative_to(folder).as_posix() for path in files)


@pytest.fixture
def members(generated_dir):
    return {f"ml-1m/{path.name}": path.read_bytes() for path in (generated_dir / "ml-1m").iterdir()}


@pytest.fixture
def host(server, monkeypatch):
    """Points a source's downloads at the local server, and sets the contents to expect."""

    def point(name, *bodies, checksum=None, only=None):
        source = catalog.SOURCES[name]
        files = [file for file in source.downloads if only is None or file.name in only]
        downloads = tuple(
            replace(
                file,
                url=f"{server.url}/{file.name}",
                mirrors=tuple(f"{server.url}/mirror" for _ in file.mirrors),
                checksum=checksum or hashlib.new(file.algorithm, body).hexdigest(),
            )
            for file, body in zip(files, bodies, strict=True)
        )
        monkeypatch.setitem(catalog.SOURCES, name, replace(source, downloads=downloads))
        server.replies = list(bodies)

    return point


def test_fetch_unpacks_once_with_progress_on_stderr(host, server, members, tmp_path, capsys):
    host("ml-1m", zipped(members | {"ml-1m/README": b"unused"}))
    catalog.fetch("ml-1m", tmp_path)
    catalog.fetch("ml-1m", tmp_path, offline=True)
    assert files_in(tmp_path) == sorted(members)
    assert len(movielens.load(tmp_path)) == 3_000
    assert len(server.requests) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "100%" in printed.err


@pytest.mark.parametrize("failure", [503, 429, "cut"])
def test_a_passing_failure_is_retried(host, server, members, tmp_path, failure):
    host("ml-1m", zipped(members))
    server.replies.insert(0, failure)
    catalog.fetch("ml-1m", tmp_path)
    assert files_in(tmp_path) == sorted(members)


@pytest.mark.parametrize(
    ("reply", "cause", "attempts"),
    [
        (404, "HTTP 404", 1),
        (503, "HTTP 503", 3),
        ("cut", "connection failed", 3),
        (b"\n<!DOCTYPE html><html>Quota exceeded</html>", "web page", 1),
    ],
)
def test_a_failure_leaves_only_a_part_to_resume(
    host, server, members, tmp_path, reply, cause, attempts
):
    host("ml-1m", zipped(members))
    server.replies = [reply]
    with pytest.raises(DataError, match=f"(?s)MovieLens-1M.*{cause}.*By hand") as error:
        catalog.fetch("ml-1m", tmp_path)
    assert str(tmp_path / "ml-1m") in str(error.value)
    assert len(server.requests) == attempts
    assert not (tmp_path / "ml-1m").exists()
    assert files_in(tmp_path) == ([".ml-1m.partial/raw/.ml-1m.zip.part"] if reply == "cut" else [])


@pytest.mark.parametrize(("name", "algorithm"), [("ml-1m", "sha256"), ("ecl", "md5")])
def test_a_wrong_checksum_needs_consent(host, members, tmp_path, name, algorithm):
    body = zipped(members) if name == "ml-1m" else gzip.compress(b"1,2\n3,4\n")
    host(name, body, checksum="0123abcd")
    with pytest.raises(DataError) as error:
        catalog.fetch(name, tmp_path, accept_sha256=[sha256(b"another file")])
    assert f"expected {algorithm} 0123abcd" in str(error.value)
    assert f"received {algorithm} {hashlib.new(algorithm, body).hexdigest()}" in str(error.value)
    assert f"adaprl data fetch {name} --accept-sha256 {sha256(body)}" in str(error.value)
    assert files_in(tmp_path) == []
    catalog.fetch(name, tmp_path, accept_sha256=[sha256(body).upper()])
    assert catalog.SOURCES[name].is_present(tmp_path)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda members: b"no zip", "not a readable zip"),
        (lambda members: zipped({"ratings.dat": b"1"}), "holds no users.dat"),
        (lambda members: zipped(members | {"ml-1m/users.dat": b"1::F"}), "unusable .users.dat"),
        (lambda members: zipped({f"../{k}": v for k, v in members.items()}), "holds no ratings"),
    ],
)
def test_an_unusable_archive_is_discarded(host, members, tmp_path, build, cause):
    host("ml-1m", build(members))
    with pytest.raises(DataError, match=cause):
        catalog.fetch("ml-1m", tmp_path / "data")
    assert files_in(tmp_path) == []


def test_members_are_found_by_name_and_never_escape(host, members, tmp_path):
    strays = ["../ratings.dat", "../../../../x.txt", "..\\users.dat", "__MACOSX/._movies.dat"]
    moved = {f"Release 2.0/data/{Path(name).name}": content for name, content in members.items()}
    host("ml-1m", zipped(dict.fromkeys(strays, b"stray") | moved))
    catalog.fetch("ml-1m", tmp_path / "a" / "b")
    assert files_in(tmp_path) == sorted(f"a/b/{name}" for name in members)


def test_clap2016_keeps_only_crops_and_labels(host, generated_dir, tmp_path):
    folder = generated_dir / "clap2016"
    host("clap2016", zipped({name: (folder / name).read_bytes() for name in files_in(folder)}))
    catalog.fetch("clap2016", tmp_path)
    assert len(files_in(tmp_path)) == 120 + 3
    assert clap2016.load(tmp_path).digest == clap2016.load(generated_dir).digest


def test_the_clap2016_copy_is_checked_by_its_files_not_its_archive(host, generated_dir, tmp_path):
    folder = generated_dir / "clap2016_copy"
    files = {name: (folder / name).read_bytes() for name in files_in(folder)}
    checksum = sha256(b"".join(hashlib.sha256(content).digest() for content in files.values()))
    members = {f"repo/datasets/appa-real-dataset_v2/{name}": x for name, x in files.items()}
    members |= {"repo/README.md": b"", "repo/other/train_data/000001.jpg": b"another picture"}
    changed = {"repo/datasets/appa-real-dataset_v2/test_data/000001.jpg": b"edited"}
    host("clap2016-copy", zipped(members | changed), checksum=checksum)
    with pytest.raises(DataError, match="not the expected file"):
        catalog.fetch("clap2016-copy", tmp_path)
    host("clap2016-copy", zipped(dict(reversed(members.items()))), checksum=checksum)
    catalog.fetch("clap2016-copy", tmp_path)
    assert clap2016.load_copy(tmp_path).digest == clap2016.load_copy(generated_dir).digest


@pytest.mark.parametrize("name", ["airfoil", "weather-jena", "tweet-volume"])
def test_a_data_set_of_an_index_is_fetched_as_it_is(host, generated_dir, tmp_path, name):
    served = [path.read_bytes() for path in catalog.SOURCES[name].files(generated_dir)]
    host(name, *served)
    catalog.fetch(name, tmp_path)
    assert [path.read_bytes() for path in catalog.SOURCES[name].files(tmp_path)] == served


def test_after_one_failed_file_of_many_only_that_is_fetched(host, server, generated_dir, tmp_path):
    prices = (generated_dir / "stocknet" / "STOCK0.csv").read_bytes()
    host("stocknet", prices, prices, only={"AAPL.csv", "ABB.csv"})
    server.replies = [prices, 404, prices]
    with pytest.raises(DataError, match=r"ABB\.csv: HTTP 404"):
        catalog.fetch("stocknet", tmp_path)
    assert not catalog.SOURCES["stocknet"].is_present(tmp_path)
    catalog.fetch("stocknet", tmp_path)
    assert server.requests == ["/AAPL.csv", "/ABB.csv", "/ABB.csv"]
    assert files_in(tmp_path) == ["stocknet/AAPL.csv", "stocknet/ABB.csv"]


def in_pieces(body, size, asked, encoding="identity"):
    """A host that serves ranges, and drops the connection after `size` bytes."""

    def answer(handler):
        asked.append(handler.headers)
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1])
        if start >= len(body):
            return 416
        handler.send_response(206 if start else 200)
        handler.send_header("Content-Length", str(len(body) - start))
        handler.send_header("Content-Encoding", encoding)
        handler.end_headers()
        handler.wfile.write(body[start : start + size])
        return None

    return answer


def test_a_broken_download_resumes_now_and_in_a_later_fetch(host, server, members, tmp_path):
    body, asked, piece = zipped(members | {"padding": bytes(400_000)}), [], 1 << 16
    host("ml-1m", body)
    server.replies = [in_pieces(body, piece, asked), 404, in_pieces(body, piece, asked)]
    with pytest.raises(DataError, match="HTTP 404"):
        catalog.fetch("ml-1m", tmp_path)
    catalog.fetch("ml-1m", tmp_path)
    starts = [f"bytes={start}-" for start in range(piece, len(body), piece)]
    assert [headers["Range"] for headers in asked] == [None, *starts] and len(starts) > 3
    assert asked[0]["User-Agent"].startswith("adaprl")
    assert files_in(tmp_path) == sorted(members)


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_part_that_cannot_be_resumed_starts_again(
    host, server, members, write, tmp_path, serves_ranges
):
    host("ml-1m", body := zipped(members))
    write(".ml-1m.partial/raw/.ml-1m.zip.part", bytes(len(body) + 1))
    server.replies = [in_pieces(body, len(body), []) if serves_ranges else body]
    catalog.fetch("ml-1m", tmp_path)
    assert files_in(tmp_path) == sorted(members)


@pytest.fixture
def two_files():
    """Two valid versions of one table, each long enough to break off after a first piece."""
    rng = random.Random(0)
    texts = ("".join(f"{rng.random()}\t{n % 2}\n" for n in range(12_000)) for _ in range(2))
    return [gzip.compress(f"a\ttarget\n{text}".encode(), 1) for text in texts]


@pytest.mark.parametrize("between", [[], [404], [404, 404]], ids=["now", "mirror", "later"])
def test_two_files_are_never_spliced(host, server, two_files, tmp_path, between):
    (old, new), name = two_files, "classification/iris.tsv.gz"
    host("small-tabular", new, only={name})
    server.replies = [in_pieces(old, 1 << 16, []), *between, in_pieces(new, len(new), [])]
    if len(between) == 2:
        with pytest.raises(DataError, match="HTTP 404"):
            catalog.fetch("small-tabular", tmp_path)
    catalog.fetch("small-tabular", tmp_path)
    assert (tmp_path / "small_tabular" / name).read_bytes() == new
    assert server.requests[-1] == ("/mirror" if len(between) == 1 else f"/{name}")


def test_consent_is_asked_for_a_file_that_the_host_serves(host, server, two_files, tmp_path):
    old, new = two_files
    host("ecl", old)
    server.replies = [in_pieces(old, 1 << 16, []), in_pieces(new, len(new), [])]
    with pytest.raises(DataError) as error:
        catalog.fetch("ecl", tmp_path)
    assert re.findall(r"--accept-sha256 (\w+)", str(error.value)) == [sha256(new)]


def test_a_compressed_answer_that_breaks_off_starts_again(host, server, members, tmp_path):
    body = zipped(members | {"padding": random.Random(0).randbytes(200_000)})
    packed = gzip.compress(body)
    host("ml-1m", body)
    server.replies = [in_pieces(packed, size, [], "gzip") for size in (100_000, len(packed))]
    catalog.fetch("ml-1m", tmp_path)
    assert files_in(tmp_path) == sorted(members)


@pytest.mark.parametrize("content", [None, "no certificate"])
def test_a_wrong_certificate_bundle_is_named(
    host, server, members, write, tmp_path, monkeypatch, content
):
    bundle = write("bundle.pem", content) if content else tmp_path / "absent.pem"
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(bundle))
    server.url = server.url.replace("http:", "https:")
    host("ml-1m", zipped(members))
    with pytest.raises(DataError, match=f"Could not download.*REQUESTS_CA_BUNDLE.*{bundle.name}"):
        catalog.fetch("ml-1m", tmp_path / "data")


def test_a_table_that_pmlbs_tag_changed_comes_from_the_commit(tmp_path):
    source = catalog.SOURCES["small-tabular"]
    (file,) = (file for file in source.downloads if "molecular_biology_promoters" in file.name)
    assert "0820182add" in file.url and not file.mirrors
    assert file.url in source.manual_steps(tmp_path)


def test_every_open_download_announces_its_size(host, members, tmp_path, capsys):
    assert [x.name for x in catalog.SOURCES.values() if x.downloads and not x.download_mb] == []
    host("ml-1m", zipped(members))
    catalog.fetch("ml-1m", tmp_path)
    assert "about 5.9 MB" in capsys.readouterr().err


def test_retry_after_is_honoured_unless_it_is_very_long(
    host, server, members, tmp_path, monkeypatch
):
    def busy(seconds):
        def answer(handler):
            handler.send_response(429)
            handler.send_header("Retry-After", str(seconds))
            handler.end_headers()

        return answer

    waits = []
    monkeypatch.setattr(transfer.time, "sleep", waits.append)
    host("ml-1m", zipped(members))
    server.replies = [busy(37), busy(3600)]
    with pytest.raises(DataError, match="HTTP 429, and the host asks for a wait of 3,600 s"):
        catalog.fetch("ml-1m", tmp_path)
    assert waits == [37]


def test_a_failed_handshake_is_named(host, server, members, tmp_path):
    server.url = server.url.replace("http:", "https:")  # which this server does not speak
    host("ml-1m", zipped(members))
    with pytest.raises(DataError, match=r"the connection failed \(.*SSL"):
        catalog.fetch("ml-1m", tmp_path)


@pytest.mark.parametrize("first", [404, b"version of a Git LFS pointer"])
def test_a_mirror_stands_in_for_a_failed_host(host, server, generated_dir, tmp_path, first):
    name = "classification/iris.tsv.gz"
    host("small-tabular", (generated_dir / "small_tabular" / name).read_bytes(), only={name})
    server.replies.insert(0, first)
    catalog.fetch("small-tabular", tmp_path)
    assert server.requests[1:] == ["/mirror"] and small_tabular.available(tmp_path) == ["iris"]


def test_a_second_known_checksum_needs_no_consent(host, members, tmp_path, monkeypatch):
    host("ml-1m", body := zipped(members), checksum="0123abcd")
    source = catalog.SOURCES["ml-1m"]
    files = (replace(source.downloads[0], other_sha256=(sha256(body),)),)
    monkeypatch.setitem(catalog.SOURCES, "ml-1m", replace(source, downloads=files))
    catalog.fetch("ml-1m", tmp_path)
    assert files_in(tmp_path) == sorted(members)


def test_a_missing_arff_table_is_added_and_converted(host, copy_of, tmp_path):
    copy_of("small_tabular")
    arff = b"% note\n@RELATION r\n@ATTRIBUTE\ta REAL\n@attribute 'b' { 0, 1}\n@attribute y real\n"
    values = pd.DataFrame([[0.5, 1, 3], [2, 0, 4.25]])
    host(
        "small-tabular",
        arff + b"\n@DATA\r\n.5, 1,3\r\n2,0,4.25\r\n%\r\n",
        checksum=small_tabular.values_hash(values),
        only={"regression/stock.tsv.gz"},
    )
    catalog.fetch("small-tabular", tmp_path)
    features, target = small_tabular.load(tmp_path, "stock")
    assert features.to_dict("list") == {"a": [0.5, 2], "b": [1, 0]}
    assert target.tolist() == [3, 4.25]


def test_a_users_file_is_never_replaced(host, members, write, tmp_path):
    own = write("ml-1m/users.dat", "mine")
    host("ml-1m", zipped(members))
    catalog.fetch("ml-1m", tmp_path)
    assert own.read_bytes() == b"mine"
    assert files_in(tmp_path) == sorted(members)


def test_what_a_killed_fetch_left_is_ignored(host, members, write, tmp_path):
    for name in members:
        write(f".ml-1m.partial/ready/{name}", "half")
    assert not catalog.SOURCES["ml-1m"].is_present(tmp_path)
    host("ml-1m", zipped(members))
    catalog.fetch("ml-1m", tmp_path)
    assert files_in(tmp_path) == sorted(members)


def test_two_fetches_at_once_download_once(host, server, members, tmp_path):
    body = zipped(members)
    host("ml-1m", body)
    server.replies = [lambda _: time.sleep(0.3) or body]
    # Each fetch opens the lock file anew, so threads contend for it as processes do.
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: catalog.fetch("ml-1m", tmp_path), range(2)))
    assert len(server.requests) == 1
    assert files_in(tmp_path) == sorted(members)


def test_offline_opens_no_connection(host, server, members, tmp_path):
    host("ml-1m", zipped(members))
    with pytest.raises(DataError, match=r"--offline .* by hand"):
        catalog.fetch("ml-1m", tmp_path, offline=True)
    assert server.requests == []


def test_a_data_dir_that_cannot_be_written(host, server, members, write):
    host("ml-1m", zipped(members))
    # Unlike a folder's permissions, a file in the way stops root too.
    with pytest.raises(DataError, match=r"cannot write .* read-only .* --data-dir"):
        catalog.fetch("ml-1m", write("file", "") / "data")
    assert server.requests == []
