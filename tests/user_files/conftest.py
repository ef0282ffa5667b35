import pytest

from data_prep.user_files import ReadOptions, read_table


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file, and read it. Extra keywords are ReadOptions."""

    def write_and_read(content, columns=None, *, others=False, drop=(), **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, columns, others=others, drop=drop, options=ReadOptions(**options))

    return write_and_read


@pytest.fixture
def read_column(read):
    """Read cells as column `x` of a table with semicolons, whose other column proves nothing."""

    def write_and_read(cells, kind=None, **options):
        return read("x;y\n" + "".join(f"{cell};a\n" for cell in cells), {"x": kind}, **options)

    return write_and_read
