import subprocess
import sys
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from benchmarks.commands.data import app
from data_prep import DataError, catalog, generated, real_series, real_tables
from data_prep.source import file_hash

ON_DISK = [name for name, source in catalog.SOURCES.items() if source.generate]
LISTED = real_tables.TABLES | real_series.SETS
PACKAGED = [name for name, entry in LISTED.items() if entry.is_packaged]
# One of each layout and type of file stands for the data sets that an index lists.
ONE_OF_EACH = {
    (getattr(entry, "layout", ""), entry.file_names[0].split(".")[-1]): name
    for name, entry in LISTED.items()
}
# In AgeDB, a broken image is skipped and counted, and is no error.
SINGLE_FILES = [x for x in ON_DISK if x not in (*LISTED, "agedb")] + list(ONE_OF_EACH.values())


def run(*arguments, **environment):
    environment = {"ADAPRL_DATA_DIR": None, "ADAPRL_OFFLINE": "1"} | environment
    return CliRunner().invoke(app, [*map(str, arguments)], env=environment, catch_exceptions=False)


@pytest.mark.parametrize("name", ON_DISK)
def test_every_source_parses_its_generated_files(generated_dir, name):
    assert catalog.SOURCES[name].is_present(generated_dir)
    assert catalog.verify(name, generated_dir).endswith("generated files, not the real data")


@pytest.mark.parametrize("name", [name for name in ON_DISK if name not in PACKAGED])
def test_a_missing_source_says_where_its_files_go(tmp_path, name):
    source = catalog.SOURCES[name]
    assert not source.is_present(tmp_path)
    assert source.files(tmp_path) == []
    with pytest.raises(DataError) as error:
        catalog.verify(name, tmp_path)
    assert source.instructions(tmp_path) in str(error.value)
    assert str(tmp_path / source.folder) in source.instructions(tmp_path)


@pytest.mark.parametrize("name", SINGLE_FILES)
@pytest.mark.parametrize("content", [b"", b"<html>\n<p>Not found</p>\n", bytes(range(256))])
def test_a_file_of_another_kind_is_named(copy_of, tmp_path, name, content):
    source = catalog.SOURCES[name]
    copy_of(source.folder)
    path = source.files(tmp_path)[0]
    assert path.is_relative_to(tmp_path)  # and not in an installed package
    path.write_bytes(content)
    with pytest.raises(DataError, match=f"cannot use .*{path.name}"):
        catalog.verify(name, tmp_path)


@pytest.mark.parametrize("name", ["ecl", "janestreet", "small-tabular", "utkface", "kuairec"])
def test_a_file_cut_short_is_named(copy_of, tmp_path, name):
    source = catalog.SOURCES[name]
    copy_of(source.folder)
    path = source.files(tmp_path)[0]
    path.write_bytes(path.read_bytes()[:1000][: path.stat().st_size // 2])
    with pytest.raises(DataError, match="cut short"):
        catalog.verify(name, tmp_path)


def test_verify_compares_counts_and_then_bytes(copy_of, tmp_path, monkeypatch):
    ratings = copy_of("ml-1m") / "ratings.dat"
    with pytest.raises(DataError, match=r"has 3,000 ratings.*whole set has 1,000,209"):
        catalog.verify("ml-1m", tmp_path)
    official = {"official_counts": {"ratings": 3_000}}
    official["checksums"] = {"ratings.dat": file_hash(ratings)}
    monkeypatch.setitem(catalog.SOURCES, "ml-1m", replace(catalog.SOURCES["ml-1m"], **official))
    assert catalog.verify("ml-1m", tmp_path).endswith("checksums match")
    ratings.write_bytes(b"\n".join(sorted(ratings.read_bytes().splitlines())))
    assert catalog.verify("ml-1m", tmp_path).endswith("not the official bytes: ratings.dat")


def test_generated_files_are_the_same_every_time(generated_dir, tmp_path):
    def contents(folder):
        files = filter(lambda path: path.is_file(), folder.rglob("*"))
        return {path.relative_to(folder): file_hash(path) for path in files}

    for source in map(catalog.lookup, ["agedb", *SINGLE_FILES]):
        source.generate(tmp_path / source.folder)
    assert contents(tmp_path).items() <= contents(generated_dir).items()


def test_generated_and_real_files_never_mix(write, tmp_path):
    write("real/ml-1m/ratings.dat", "real")
    with pytest.raises(DataError, match="not empty"):
        generated.write_all(tmp_path / "real")
    assert not generated.is_generated(tmp_path / "real")

    write(f"fake/{generated.MARKER}", "")
    with pytest.raises(DataError, match="holds generated files"):
        catalog.fetch("ml-1m", tmp_path / "fake", offline=True)


def test_list_shows_states_and_terms(copy_of, tmp_path):
    copy_of("ett")
    lines = run("list", ADAPRL_DATA_DIR=str(tmp_path)).stdout.splitlines()[2:]
    states = dict(line.split()[:2] for line in lines)
    assert list(states) == list(catalog.SOURCES)
    assert (states["etth1"], states["ml-1m"]) == ("present", "missing")
    assert "ask the authors" in run("list", "agedb", "--data-dir", tmp_path).stdout


def test_one_failure_does_not_stop_the_others(copy_of, tmp_path):
    copy_of("ett")
    result = run("fetch", "agedb", "typo", "ml-1m", "ETTh1", "--data-dir", tmp_path)
    assert result.exit_code == 1
    assert result.stdout == "ETTh1: in place\n"
    for phrase in ("password", f"Choose from {', '.join(catalog.SOURCES)}", "ADAPRL_OFFLINE"):
        assert phrase in result.stderr


def test_verify_succeeds_only_if_all_do(generated_dir, tmp_path):
    assert run("verify", "ecl", "jigsaw", "--data-dir", generated_dir).exit_code == 0
    assert run("verify", "ecl", "--data-dir", tmp_path).exit_code == 1


def test_the_command_module_imports_nothing_heavy():
    code = "import sys, benchmarks.commands.data; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
