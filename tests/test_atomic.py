import os

import pytest

from vlmeval.atomic import replacing


@pytest.mark.parametrize("shared", [False, True])
def test_a_broken_write_leaves_the_old_file_and_nothing_else(tmp_path, shared):
    path = tmp_path / "new/file"
    with replacing(path, shared) as partial:
        partial.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path, shared) as partial:
        partial.write_bytes(b"half")
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == b"old"


def test_two_processes_do_not_mix_their_writes(tmp_path, monkeypatch):
    path = tmp_path / "file"
    with replacing(path, shared=True) as first:
        first.write_bytes(b"first")
        monkeypatch.setattr(os, "getpid", lambda: 0)
        with replacing(path, shared=True) as second:
            second.write_bytes(b"second")
    assert path.read_bytes() == b"first"
