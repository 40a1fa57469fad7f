"""Looks into a running profiler's BPF maps, and takes up their room as a host with very many processes would."""
from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from stress_traces import LIBC, SYS_BPF, bpf_objects_of

GET_NEXT_KEY, GET_FD_BY_ID, GET_INFO, LOOKUP_AND_DELETE, UPDATE_BATCH, DELETE_BATCH = 4, 14, 15, 21, 26, 27
STACK = 23  # a type of map
NAME_BYTES = 15
FIRST_DUMMY = 1 << 30  # as a key's first word; no pid is so high


class Map(NamedTuple):
    descriptor: int
    type: int
    key_bytes: int
    value_bytes: int
    capacity: int


def bpf(command: int, form: str, *fields: int) -> tuple[int, tuple[int, ...]]:
    """Gives the result or a negative errno, and the fields as the kernel left them."""
    request = ctypes.create_string_buffer(struct.pack(form, *fields), struct.calcsize(form))
    result = LIBC.syscall(SYS_BPF, command, request, len(request))
    return result if result >= 0 else -ctypes.get_errno(), struct.unpack(form, request.raw)


@contextlib.contextmanager
def opened(pid: int, name: str) -> Iterator[Map]:
    """One of that process's own maps. It cannot go while it is open."""
    for number in (number for kind, number in bpf_objects_of(pid) if kind == "map"):
        descriptor, _ = bpf(GET_FD_BY_ID, "I", number)
        assert descriptor >= 0, os.strerror(-descriptor)
        try:
            info = ctypes.create_string_buffer(40)
            assert bpf(GET_INFO, "IIQ", descriptor, len(info), ctypes.addressof(info))[0] == 0
            kind, _, key_bytes, value_bytes, capacity, _, its_name = struct.unpack("6I16s", info.raw)
            if its_name.rstrip(b"\0").decode() == name[:NAME_BYTES]:
                yield Map(descriptor, kind, key_bytes, value_bytes, capacity)
                return
        finally:
            os.close(descriptor)
    raise AssertionError(f"process {pid} has no map called {name}")


def ids_in(pid: int, name: str) -> list[int]:
    """The keys of a map of processes or threads."""
    ids: list[int] = []
    key = ctypes.c_uint32()
    with opened(pid, name) as table:
        while bpf(GET_NEXT_KEY, "I2Q", table.descriptor, ctypes.addressof(key), ctypes.addressof(key))[0] == 0:
            ids.append(key.value)
    return ids


def on_dummies(command: int, table: Map, count: int) -> tuple[int, int]:
    """Gives the result, and how many keys it got through."""
    keys = ctypes.create_string_buffer(b"".join(
        struct.pack("I", FIRST_DUMMY + number).ljust(table.key_bytes, b"\0") for number in range(count)))
    values = ctypes.create_string_buffer(count * table.value_bytes)
    result, fields = bpf(command, "4Q2I2Q", 0, 0, ctypes.addressof(keys), ctypes.addressof(values), count,
                         table.descriptor, 0, 0)
    return result, fields[4]


def use_up(pid: int, name: str, spare: int = 0) -> None:
    """Fills a hash map with dummies but for `spare` places, or takes all from a stack of free numbers."""
    with opened(pid, name) as table:
        if table.type == STACK:
            value = ctypes.create_string_buffer(table.value_bytes)
            while (result := bpf(LOOKUP_AND_DELETE, "I2Q", table.descriptor, 0, ctypes.addressof(value))[0]) == 0:
                pass
            assert result == -errno.ENOENT, os.strerror(-result)
            return
        result, _ = on_dummies(UPDATE_BATCH, table, table.capacity + 1)
        assert result == -errno.E2BIG, os.strerror(-result)
    make_room(pid, name, spare)


def make_room(pid: int, name: str, places: int) -> None:
    with opened(pid, name) as table:
        assert on_dummies(DELETE_BATCH, table, places) == (0, places)
