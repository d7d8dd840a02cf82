"""Builds and runs C programs around `net.o`, for this host or under qemu for AArch64."""

import os
import re
from pathlib import Path

import numpy as np

from support import execute

AARCH64 = ("--target", "aarch64-linux-gnu")
HOST_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
SYSROOT = Path(os.environ["CONDA_PREFIX"]) / "aarch64-conda-linux-gnu/sysroot"

PRELUDE = """
#include "net.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define CHECK(claim) if (!(claim)) return fprintf(stderr, "not so: %s\\n", #claim), 1
static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64)));
static size_t last_size;
void *slurp(const char *path) {
  FILE *file = fopen(path, "rb");
  void *data = (fseek(file, 0, SEEK_END), malloc(last_size = ftell(file)));
  if (rewind(file), fread(data, 1, last_size, file) != last_size) abort();
  return fclose(file), data;
}
void spill(const char *path, const void *data, size_t size) {
  FILE *file = fopen(path, "wb");
  if (fwrite(data, 1, size, file) != size || fclose(file)) abort();
}
"""


def run_main(body, flags=(), library="net.o", definitions=""):
    """Runs `body` after `net_init`. The program links libc and libm, and no compiler's helpers."""
    start = "memset(context, 0xff, sizeof context); CHECK(net_init(context) == 0);"
    main = f"int main(void) {{ {start} {body} return 0; }}"
    Path("main.c").write_text(f"{PRELUDE}{definitions}\n{main}\n")
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    build = [os.environ["CC"], *strict, "main.c", library, "-lm", "-lc", "-o", "main"]
    if AARCH64[1] not in flags:
        execute(*build, "-nodefaultlibs")
        return execute("./main")
    startup = [SYSROOT / "usr/lib64" / name for name in ("Scrt1.o", "crti.o", "crtn.o")]
    execute(*build, "--target=aarch64-conda-linux-gnu", "-fuse-ld=lld", "-nostdlib", *startup)
    libraries = f"LD_LIBRARY_PATH={SYSROOT}/lib64"
    return execute("qemu-execve-aarch64", "-L", SYSROOT, "-E", libraries, "./main")


def call(function, inputs, outputs):
    """C that calls `function` on `inputs`, and leaves arrays like `outputs` for `results`."""
    for index, array in enumerate(inputs):
        array.tofile(f"{function}-in{index}")
    arguments = [f'slurp("{function}-in{index}")' for index in range(len(inputs))]
    arguments += [f"y{index}" for index in range(len(outputs))]
    sizes = list(enumerate(np.asarray(array).nbytes for array in outputs))
    return "".join(
        [
            "{",
            *(f"void *y{index} = malloc({size});" for index, size in sizes),
            f"CHECK(net_{function}(context, {', '.join(arguments)}) == 0);",
            *(f'spill("{function}-out{index}", y{index}, {size});' for index, size in sizes),
            "}",
        ]
    )


def results(function, outputs):
    return [
        np.fromfile(f"{function}-out{index}", array.dtype).reshape(array.shape)
        for index, array in enumerate(outputs)
    ]


def run_object(model, flags, inputs, expected, path="net.o"):
    execute("benday", "compile", model, "-o", path, *flags)
    run_main(call("run", inputs, expected), flags, path)
    return results("run", expected)


def innermost_loops(assembly):
    """Each block that ends by jumping to its own start."""
    blocks = re.findall(r"^(\.?LBB\w+):(.*?)(?=^\S+:)", assembly, re.MULTILINE | re.DOTALL)
    return [body[: end.end()] for label, body in blocks if (end := re.search(rf"{label}\n", body))]
