"""`save` replaces a file in one step, and otherwise treats it as `open` would."""

import errno
import os
import stat
import struct
import tempfile
from pathlib import Path

import pytest

import fastforest
from fastforest import DecisionTreeRegressor

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions, links and limits")


def model_of(value):
    return DecisionTreeRegressor().fit([[0]], [value])


def value_in(path):
    return fastforest.load(path).predict([[0]])[0]


@pytest.fixture
def path(tmp_path):
    model_of(1).save(tmp_path / "model")
    return tmp_path / "model"


def test_a_second_save_replaces_the_first_and_leaves_nothing_else(path):
    model_of(2).save(str(path))
    assert value_in(str(path)) == 2
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("step", ["fastforest._storage.container.Writer.finish", "os.fsync", "os.replace"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), MemoryError(), OSError(errno.ENOSPC, "No space")])
def test_a_save_that_fails_leaves_the_earlier_file(path, step, error, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(step, fail)
    with pytest.raises(type(error)):
        model_of(2).save(path)
    assert value_in(path) == 1
    assert list(path.parent.iterdir()) == [path]


def test_the_whole_file_is_on_the_disk_before_it_takes_the_name(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_size, value_in(path))))
    model_of(2).save(path)
    assert synced[0] == (path.stat().st_size, 1)


def test_a_bad_path_gives_the_usual_error_with_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model"):
        model_of(1).save(tmp_path / "absent" / "model")
    with pytest.raises(FileNotFoundError, match="absent"):
        fastforest.load(tmp_path / "absent")
    with pytest.raises(IsADirectoryError):
        model_of(1).save(tmp_path)


@posix
def test_the_longest_name_can_be_used(tmp_path):
    model_of(1).save(tmp_path / ("m" * os.pathconf(tmp_path, "PC_NAME_MAX")))


@posix
def test_a_new_file_has_the_usual_permissions_and_an_earlier_one_keeps_its_own(path):
    (path.parent / "plain").touch()
    assert path.stat().st_mode == (path.parent / "plain").stat().st_mode
    path.chmod(0o640)
    model_of(2).save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_read_only_file_is_not_replaced(path):
    path.chmod(0o444)
    if os.access(path, os.W_OK):
        pytest.skip("this user may write to any file")
    with pytest.raises(PermissionError):
        model_of(2).save(path)


@posix
def test_a_symbolic_link_is_followed(path):
    link = path.with_name("latest")
    link.symlink_to(path.name)
    model_of(2).save(link)
    assert link.is_symlink()
    assert value_in(path) == 2


@posix
def test_a_pipe_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="ordinary file"):
        model_of(1).save(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
OWNER, USER, OWNING_GROUP, GROUP, MASK, OTHERS = 1, 2, 4, 8, 16, 32
SHARED = [(OWNER, 6, -1), (USER, 6, 1001), (OWNING_GROUP, 4, -1), (MASK, 6, -1), (OTHERS, 0, -1)]


def packed(entries):
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def set_acl(path, kind, entries):
    try:
        os.setxattr(path, kind, packed(entries))
    except (AttributeError, OSError):
        pytest.skip("needs Linux's access control lists")


def test_an_access_control_list_is_kept(path):
    set_acl(path, ACCESS, SHARED)
    model_of(2).save(path)
    assert os.getxattr(path, ACCESS) == packed(SHARED)
    assert stat.S_IMODE(path.stat().st_mode) == 0o660


def test_a_folders_default_list_reaches_a_new_file_and_not_an_earlier_one(path):
    path.chmod(0o640)
    set_acl(path.parent, DEFAULT, SHARED)
    model_of(2).save(path)
    assert ACCESS not in os.listxattr(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    model_of(2).save(path.with_name("new"))
    assert os.getxattr(path.with_name("new"), ACCESS) == packed(SHARED)


@pytest.fixture
def owned():
    """A file of user 1000 and group 2000, in a folder that is open to all."""
    if os.name != "posix" or os.geteuid():
        pytest.skip("only root can act as other users")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        model_of(1).save(path := Path(folder, "model"))
        os.chown(path, 1000, 2000)
        yield path


def save_as(user, path):
    model = model_of(2)
    os.seteuid(user)
    try:
        model.save(path)
    finally:
        os.seteuid(0)


def test_the_owner_and_the_group_are_kept(owned):
    save_as(0, owned)
    assert (owned.stat().st_uid, owned.stat().st_gid, value_in(owned)) == (1000, 2000, 2)


@pytest.mark.parametrize(("before", "after"), [(0o640, 0o600), (0o664, 0o644), (0o604, 0o600)])
def test_the_rights_of_a_group_that_cannot_be_kept_pass_to_no_other(owned, before, after):
    owned.chmod(before)
    save_as(1000, owned)
    assert owned.stat().st_gid != 2000
    assert stat.S_IMODE(owned.stat().st_mode) == after


def test_a_list_names_the_owner_and_the_group_that_cannot_be_kept(owned):
    set_acl(owned, ACCESS, SHARED)
    save_as(1001, owned)
    users = [(OWNER, 6, -1), (USER, 6, 1000), (USER, 6, 1001)]
    assert os.getxattr(owned, ACCESS) == packed(
        [*users, (OWNING_GROUP, 0, -1), (GROUP, 4, 2000), *SHARED[3:]]
    )
