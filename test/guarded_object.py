"""Calls the C interface of an object with each tensor between unreadable pages."""

import ctypes
import itertools
import mmap
import re
from pathlib import Path

import numpy as np

from c_programs import build_main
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
        self._read_header(stem.with_suffix(".h"))

    def _read_header(self, path):
        self.header = path.read_text()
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


GUARDED_IN_C = """
#include <sys/mman.h>
#include <fcntl.h>
#include <unistd.h>
static long next(void) {
  static FILE *plan;
  long number;
  if (!plan) plan = fopen("plan", "r");
  if (fscanf(plan, "%ld", &number) != 1) abort();
  return number;
}
static void *guarded(long size, long at_end) {
  long page = sysconf(_SC_PAGESIZE), inner = (size + page - 1) / page * page;
  char *memory = mmap(0, inner + 2 * page, PROT_NONE, MAP_PRIVATE, open("/dev/zero", O_RDWR), 0);
  if (memory == MAP_FAILED || (inner && mprotect(memory + page, inner, PROT_READ | PROT_WRITE)))
    abort();
  return memory + page + (at_end ? inner - size : 0);
}
"""


class EmulatedGuardedObject(GuardedObject):
    """The same from a C program, which qemu runs."""

    def __init__(self, path, *flags):
        execute("benday", "compile", path, "-o", "net.o", *flags)
        self._read_header(Path("net.h"))
        parameters = re.search(r"int net_run\((.*)\);", self.header)[1]
        sizes, tensors = len(re.findall(r"int64_t \w", parameters)), parameters.count("*") - 1
        arguments = [f"sizes[{i}]" for i in range(sizes)] + [f"all[{i}]" for i in range(tensors)]
        body = f"""long at_end = next(), sizes[{sizes} + 1], bytes[{tensors}];
            void *own = guarded(NET_CONTEXT_BYTES, at_end), *all[{tensors}];
            FILE *in = fopen("in", "rb"), *out = fopen("out", "wb");
            CHECK(net_init(memset(own, 0xff, NET_CONTEXT_BYTES)) == 0);
            for (int i = 0; i < {sizes}; ++i) sizes[i] = next();
            for (int i = 0; i < {tensors}; ++i) all[i] = guarded(bytes[i] = next(), at_end);
            int inputs = {tensors - len(self.types)};
            for (int i = 0; i < inputs; ++i) CHECK(!bytes[i] || fread(all[i], bytes[i], 1, in));
            printf("%d", net_run(own, {", ".join(arguments)}));
            for (int i = inputs; i < {tensors}; ++i) {{
              printf(";"), fwrite(all[i], 1, bytes[i], out);
              for (int axis = 0; net_output_size(own, i - inputs, axis) >= 0; ++axis)
                printf(" %ld", (long)net_output_size(own, i - inputs, axis));
            }}
            (void)sizes;"""
        self.command = build_main(body, flags, definitions=GUARDED_IN_C)

    def _run(self, sizes, inputs, rooms, at_end):
        lengths = [room * np.dtype(t).itemsize for room, t in zip(rooms, self.types, strict=True)]
        plan = [int(at_end), *sizes, *(x.nbytes for x in inputs), *lengths]
        Path("plan").write_text(" ".join(map(str, plan)))
        Path("in").write_bytes(b"".join(x.tobytes() for x in inputs))
        status, *shapes = execute(*self.command).split(";")
        if int(status) != 0:
            return int(status), None
        outputs = np.split(np.fromfile("out", np.uint8), np.cumsum(lengths)[:-1])
        shapes = [list(map(int, shape.split())) for shape in shapes]
        return 0, [
            y.view(dtype)[: int(np.prod(shape))].reshape(shape)
            for y, dtype, shape in zip(outputs, self.types, shapes, strict=True)
        ]
