"""Safetensors files, read a block at a time and replaced in one step."""

import contextlib
import os
import signal
from collections.abc import Iterator, Mapping
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from program import Box, InputError, Port

# The safetensors library looks for these in NumPy itself.
np.float8_e4m3fn = ml_dtypes.float8_e4m3fn
np.float8_e5m2 = ml_dtypes.float8_e5m2

# What safetensors calls the dtypes whose names are not a letter and a number of bits.
IRREGULAR_NAMES = {"bool": "BOOL", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2"}


class TensorFile:
    def __init__(self, path: Path) -> None:
        try:
            self.path, self.file = path, safe_open(path, framework="numpy")
        except (OSError, SafetensorError) as error:
            raise InputError(f"cannot read {path}: {error}") from error
        self.names: list[str] = self.file.keys()
        self.metadata: dict[str, str] | None = self.file.metadata()

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.file.get_slice(name).get_shape())

    def check(self, port: Port, leading: tuple[int, ...] = ()) -> None:
        dtype = IRREGULAR_NAMES.get(port.dtype.name, f"{port.dtype.kind.upper()}{8 * port.dtype.itemsize}")
        have = self.file.get_slice(port.name).get_dtype(), list(self.shape(port.name))
        want = dtype, [*leading, *port.shape]
        if have != want:
            raise InputError(f"{port.name!r} in {self.path} is {have[0]}{have[1]}, and must be {want[0]}{want[1]}")

    def load(self, port: Port, index: int | None = None) -> jax.Array:
        """Puts a tensor on the devices, or one index of its first axis."""
        stored = self.file.get_slice(port.name)

        def read(box: Box) -> np.ndarray:
            if index is not None:
                return stored[(slice(index, index + 1), *box)][0]
            return stored[box] if box else self.file.get_tensor(port.name)

        return port.put(read)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back Ctrl-C and SIGTERM, which a scheduler sends before it kills, so that no half-written file is left."""
    caught: list[int] = []
    stops = signal.SIGINT, signal.SIGTERM
    handlers = {stop: signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in caught:
            signal.raise_signal(number)


def save(
    path: Path, ports: Mapping[str, Port], arrays: Mapping[str, jax.Array], metadata: dict[str, str] | None = None
) -> None:
    """Every process must call it. The first writes, and a crash leaves the old file whole."""
    tensors = {}
    for name, array in arrays.items():
        whole = ports[name].get(array)
        if jax.process_index() == 0:
            tensors[name] = whole
    if jax.process_index() == 0:
        with uninterrupted():
            replace(path.resolve(), tensors, metadata)


def replace(path: Path, tensors: dict[str, np.ndarray], metadata: dict[str, str] | None) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch()
        old = (path if path.exists() else draft).stat()
        save_file(tensors, draft, metadata)
        with contextlib.suppress(PermissionError):  # Only root can give a file away.
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
        draft.chmod(old.st_mode)  # The library makes a file that only its owner can read.
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    except (OSError, SafetensorError) as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"cannot write {path}: {error}") from error
