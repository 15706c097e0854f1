"""Reading files within a size limit, and writing them whole or not at all."""

import contextlib
import hashlib
import os
import secrets
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from ioncheck.errors import IoncheckError
from ioncheck.limits import MAX_SETTINGS_BYTES


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def exists(path: Path) -> bool:
    """`Path.exists` would call a locked path missing."""
    try:
        path.stat()
    except PermissionError as error:
        raise IoncheckError(f"{path}: cannot be read: {error.strerror}.") from error
    except OSError, ValueError:
        return False
    return True


def read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if path.stat().st_size > max_bytes:
            raise IoncheckError(f"{path}: larger than the limit of {max_bytes / 2**20:g} MB.")
        return path.read_bytes()
    except OSError as error:
        raise IoncheckError(f"{path}: cannot be read: {error.strerror}.") from error


def read_toml[T](path: Path, kind: type[T]) -> T:
    return decode_toml(read_bytes(path, MAX_SETTINGS_BYTES), kind, path)


def decode_toml[T](content: bytes, kind: type[T], path: Path) -> T:
    try:
        return msgspec.convert(tomllib.loads(content.decode("utf-8-sig")), kind)
    except UnicodeDecodeError as error:
        raise IoncheckError(f"{path}: byte {error.start} is not UTF-8. Save as UTF-8.") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise IoncheckError(f"{path}: {str(error).replace('`$.', '`')}") from error


def pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block has ended without an error."""
    partial = path.parent / f".{secrets.token_hex(8)}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise IoncheckError(f"{path}: cannot be written: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_whole(path: Path, content: bytes | str) -> Path:
    with whole_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return path
