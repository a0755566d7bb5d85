"""Giving a new file the owner, group, mode and access control list (ACL) of the one that it replaces."""

import errno
import os
import stat
import struct
from contextlib import suppress
from pathlib import Path

# Linux keeps an ACL in this attribute: a version, then entries of tag, permissions and id. See acl(5).
_ACL, _VERSION_BYTES, _ENTRY = "system.posix_acl_access", 4, struct.Struct("<HHI")
_NO_ID = 0xFFFFFFFF
_USER, _GROUP = 0x02, 0x08
_OWNER, _OWNING_GROUP, _OTHERS = (0x01, _NO_ID), (0x04, _NO_ID), (0x20, _NO_ID)


def copy_access(source: Path, earlier: os.stat_result, path: Path) -> None:
    """Let the same people use `path` as may use `source`, whose status is `earlier`; failing that, fewer."""
    # Only root may give a file away, and some file systems have neither owners nor modes.
    if hasattr(os, "chown"):
        for owner, group in (-1, earlier.st_gid), (earlier.st_uid, -1):
            with suppress(OSError):
                os.chown(path, owner, group)
    now, mode = path.stat(), stat.S_IMODE(earlier.st_mode)
    if acl := _read_acl(source):
        # This sets the mode too.
        os.setxattr(path, _ACL, _for_new_owners(acl, earlier, now))
        return
    if _read_acl(path):
        # It came from the folder's default ACL, and the mode would bring it into force.
        os.removexattr(path, _ACL)
    if now.st_gid != earlier.st_gid:
        # People have moved between the group and the others, so each gets only what both had.
        shared = mode >> 3 & mode & 0o7
        mode = mode & 0o700 | shared << 3 | shared
    with suppress(OSError):
        path.chmod(mode)


def _read_acl(path: Path) -> bytes | None:
    try:
        return os.getxattr(path, _ACL) if hasattr(os, "getxattr") else None
    except OSError as error:
        if error.errno in (errno.ENODATA, errno.ENOTSUP):
            return None
        raise


def _for_new_owners(acl: bytes, earlier: os.stat_result, now: os.stat_result) -> bytes:
    """Return the ACL with an entry of its own for an owner or a group that could not be kept."""
    allowed = {(tag, who): bits for tag, bits, who in _ENTRY.iter_unpack(acl[_VERSION_BYTES:])}
    if now.st_uid != earlier.st_uid:
        allowed[_USER, earlier.st_uid] = allowed[_OWNER]
    if now.st_gid != earlier.st_gid:
        allowed.setdefault((_GROUP, earlier.st_gid), allowed[_OWNING_GROUP])
        # A member of the new group may have been in any named group, or in none.
        for key in [_OTHERS, *(key for key in allowed if key[0] == _GROUP)]:
            allowed[_OWNING_GROUP] &= allowed[key]
    entries = (_ENTRY.pack(tag, bits, who) for (tag, who), bits in sorted(allowed.items()))
    return acl[:_VERSION_BYTES] + b"".join(entries)
