import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from adaprl.files import atomic_write
from benchmarks.errors import UserError
from benchmarks.own_data.outputs import check_destinations


def test_a_link_is_written_through_and_a_private_file_stays_private(tmp_path):
    link, file = tmp_path / "link", tmp_path / "file"
    file.touch(0o600)
    link.symlink_to(file)
    atomic_write(link, b"new")
    assert link.is_symlink() and (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_destinations([pipe], [])
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_bytes)
        atomic_write(pipe, b"rows")
    assert received.result() == b"rows" and pipe.is_fifo()


def test_a_model_cannot_take_the_place_of_the_reports_folder(tmp_path):
    with pytest.raises(UserError, match="another output's"):
        check_destinations([tmp_path / "out/compare.md", tmp_path / "out"], [])
