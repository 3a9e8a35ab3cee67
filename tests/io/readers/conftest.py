import pytest

from dclassify.io.readers import lines, read_table


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def columns_of():
    """Read a path into {column: values}, with None for a missing value."""

    def read(path, **options):
        lazy = read_table(path, **options)
        frame = lazy.compute(scheduler="sync")
        assert frame.dtypes.to_dict() == lazy.dtypes.to_dict()
        assert frame.index.tolist() == list(range(len(frame)))
        return frame.astype(object).where(frame.notna(), None).to_dict("list")

    return read


@pytest.fixture
def read(saved, columns_of):
    """Read text as the content of a CSV file."""
    return lambda content, **options: columns_of(saved(content), **options)


@pytest.fixture
def column(read):
    """Read cells as one column of a file."""

    def read_cells(*cells, sep="\t", **options):
        lines = [f'"{cell}"{sep}row' for cell in cells]
        return read("\n".join([f"x{sep}label", *lines]), sep=sep, **options)["x"]

    return read_cells


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(lines, "HEAD_BYTES", 256)
    monkeypatch.setattr(lines, "PIECE_BYTES", 512)
