"""Calls the C interface of a shared library with each tensor between unreadable pages."""

import ctypes
import itertools
import mmap
import re
from pathlib import Path

import numpy as np

from support import execute

_numbers = itertools.count()


def between_guard_pages(size, at_end):
    """`size` bytes that touch an unreadable page with their end, or with their start."""
    page = mmap.PAGESIZE
    inner = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for guard in 0, page + inner:
        address = ctypes.c_void_p(memory.ctypes.data + guard)
        assert ctypes.CDLL(None).mprotect(address, page, 0) == 0
    start = page + inner - size if at_end else page
    return memory[start : start + size]


def _pointer(array):
    return ctypes.c_void_p(array.__array_interface__["data"][0])


class GuardedObject:
    def __init__(self, path, *flags):
        # The loader would take a second library of the same path for the first.
        stem = Path(f"net{next(_numbers)}").resolve()
        execute("benday", "compile", path, "-o", f"{stem}.so", "--name=net", *flags)
        self.library = ctypes.CDLL(f"{stem}.so")
        self.library.net_output_size.restype = ctypes.c_int64
        self.header = stem.with_suffix(".h").read_text()
        outputs = re.findall(r'output "(.*)": (\w+)\[', self.header)
        self.types = [dtype for _, dtype in outputs]
        self.rooms = [self.macro(f"ELEMENTS_{name.upper()}") for name, _ in outputs]

    def macro(self, name):
        return int(re.search(rf"#define NET_{name} (\d+)", self.header)[1])

    def meaning(self, status):
        return re.search(rf"#define NET_\w+ {status} /\* (.*) \*/", self.header)[1]

    def call(self, sizes, inputs, at_end):
        """The status, and the outputs. A first call finds out how large those are."""
        status, outputs = self._run(sizes, inputs, self.rooms, at_end)
        if status != 0:
            return status, None
        return self._run(sizes, inputs, [y.size for y in outputs], at_end)

    def _run(self, sizes, inputs, rooms, at_end):
        def guarded(count, dtype):
            return between_guard_pages(count * np.dtype(dtype).itemsize, at_end).view(dtype)

        context = guarded(self.macro("CONTEXT_BYTES"), np.uint8)
        context[:] = 0xFF
        tensors = [guarded(x.size, x.dtype) for x in inputs]
        for tensor, x in zip(tensors, inputs, strict=True):
            tensor[:] = x.ravel()
        outputs = [guarded(*pair) for pair in zip(rooms, self.types, strict=True)]
        assert self.library.net_init(_pointer(context)) == 0
        pointers = map(_pointer, tensors + outputs)
        status = self.library.net_run(_pointer(context), *map(ctypes.c_int64, sizes), *pointers)

        def shaped(index, y):
            all_sizes = (
                self.library.net_output_size(_pointer(context), index, axis)
                for axis in itertools.count()
            )
            shape = list(itertools.takewhile(lambda size: size >= 0, all_sizes))
            return y[: int(np.prod(shape))].reshape(shape)

        return status, [shaped(*pair) for pair in enumerate(outputs)] if status == 0 else None
