import os
import subprocess
import sys
import threading
from datetime import timedelta
from pathlib import Path

import fsspec
import pandas as pd
import pytest

from dclassify.io import files
from dclassify.io.files import hiding_secrets, replace_atomically, without_secrets
from dclassify.io.readers import read_table
from dclassify.io.writers import write_table


def save(path, content=b"new"):
    with replace_atomically(path) as file:
        file.write(content)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("sftp://ann:p@ss@host:22/runs", "sftp://host:22/runs"),
        ("s3://KEY:se/cr+et@bucket/runs", "s3://bucket/runs"),
        ("ftp://ann:wh?t#@host/runs", "ftp://host/runs"),
        ("https://token@host/t.csv?X-Amz-Signature=a/b@c", "https://host/t.csv"),
        ("az://box/t.csv?sv=1&sig=abc", "az://box/t.csv"),
        ("zip://t.csv::cache::ftp://ann:pw@host/a.zip", "zip://t.csv::cache::ftp://host/a.zip"),
        *[(same, same) for same in ("s3://bucket/part-?.csv", "http://host:80/a@b", "a:b@c?d=e")],
        *[(same, same) for same in ("abfs://box@account/t.csv", "file:///tmp/a:b@c")],
    ],
)
def test_an_address_is_shown_without_its_secrets(address, shown):
    assert without_secrets(address) == shown


def test_a_file_system_s_error_loses_the_secrets_too():
    address = "ftp://ann:hunter2@host/t.csv"
    with pytest.raises(FileNotFoundError, match="host/t") as caught, hiding_secrets(address):
        raise FileNotFoundError(address)
    assert "hunter2" not in str(caught.value)


def test_a_private_file_stays_private_behind_its_link(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with replace_atomically(link) as file:
        file.write(b"new")
        assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}
    assert link.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_pipe_is_written_into(tmp_path, name):
    os.mkfifo(pipe := tmp_path / name)
    copy = tmp_path / f"copy-{name}"
    reader = threading.Thread(target=lambda: copy.write_bytes(pipe.read_bytes()), daemon=True)
    reader.start()
    write_table(pd.DataFrame({"x": [1, 2]}), pipe)
    reader.join()

    assert pipe.is_fifo()
    assert read_table(copy).compute()["x"].tolist() == [1, 2]


def test_the_draft_of_a_killed_run_is_removed_and_that_of_a_living_one_is_not(tmp_path):
    program = (
        "import os, sys; from dclassify.io.files import replace_atomically\n"
        "with replace_atomically(sys.argv[1]): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "killed"], check=False)
    assert len(list(tmp_path.iterdir())) == 1
    with replace_atomically(tmp_path / "slow"):
        save(tmp_path / "quick")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["quick", "slow"]


def test_a_remote_draft_is_removed_once_it_is_old(monkeypatch):
    system = fsspec.filesystem("memory")
    system.pipe(draft := "/drafts/.a.0123abcd.partial", b"half")
    save("memory://drafts/b")
    assert system.exists(draft)
    monkeypatch.setattr(files, "ABANDONED_AFTER", timedelta(0))
    save("memory://drafts/b")
    assert system.ls("/drafts", detail=False) == ["/drafts/b"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.xlsx"])
def test_a_full_disk_is_reported_with_the_path(tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(OSError, match=f"No space left.*{name}"):
        write_table(pd.DataFrame({"x": range(3000)}), tmp_path / name)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"The folder for .*absent/t does not exist"):
        save(tmp_path / "absent" / "t")
