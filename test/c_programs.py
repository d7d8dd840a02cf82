"""Builds and runs C programs around `net.o`, for this host or under emulation."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import execute

AARCH64 = ("--target", "aarch64-linux-gnu")
ARMV7 = ("--target", "armv7-linux-gnueabihf")
CORTEX_A7 = (*ARMV7, "--cpu", "cortex-a7")
RISCV64 = ("--target", "riscv64-linux-gnu")
WINDOWS = ("--target", "x86_64-windows-msvc")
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


def system_program(name, package):
    """A program that the toolchain lacks."""
    return shutil.which(name) or pytest.skip(f"{name} is absent; install Debian's {package}")


def _debian_system(triple, architecture, emulator, cpu):
    root = Path("/usr", triple)
    helpers = sorted(Path("/usr/lib/gcc-cross", triple).glob("*/libgcc.a"))
    if not helpers or not (root / "lib/libc.so").exists():
        packages = f"libc6-dev-{architecture}-cross and libgcc-12-dev-{architecture}-cross"
        pytest.skip(f"there is no C library for {triple}; install Debian's {packages}")
    build = ["--no-default-config", "--sysroot=/", f"--gcc-install-dir={helpers[-1].parent}"]
    build += ["-nostdlibinc", "-isystem", root / "include", "-B", root / "lib", "-L", root / "lib"]
    run = [system_program(emulator, "qemu-user"), "-cpu", cpu, "-L", root]
    return [*build, "-fuse-ld=lld"], [*run, "-E", f"LD_LIBRARY_PATH={root}/lib"]


def system_for(flags):
    """The C compiler's flags for the target among benday's `flags`, and what starts its programs.

    A 64-bit program links libc and libm, and none of the compiler's helpers.
    """
    if AARCH64[1] in flags:
        startup = [SYSROOT / "usr/lib64" / name for name in ("Scrt1.o", "crti.o", "crtn.o")]
        build = ["--target=aarch64-conda-linux-gnu", "-fuse-ld=lld", "-nostdlib", *startup]
        libraries = f"LD_LIBRARY_PATH={SYSROOT}/lib64"
        return build, ["qemu-execve-aarch64", "-L", SYSROOT, "-E", libraries]
    if ARMV7[1] in flags:
        cpu = "cortex-a7" if "cortex-a7" in flags else "cortex-a8"
        build, run = _debian_system("arm-linux-gnueabihf", "armhf", "qemu-arm", cpu)
        return [f"--target={ARMV7[1]}", *build], run
    if RISCV64[1] in flags:
        # This CPU is RV64GC and no more.
        build, run = _debian_system("riscv64-linux-gnu", "riscv64", "qemu-riscv64", "sifive-u54")
        return [f"--target={RISCV64[1]}", *build, "-nodefaultlibs"], run
    return ["-nodefaultlibs"], []


def build_main(body, flags=(), library="net.o", definitions="", options=()):
    """The command of a program that runs `body` after `net_init`."""
    start = "memset(context, 0xff, sizeof context); CHECK(net_init(context) == 0);"
    main = f"int main(void) {{ {start} {body} return 0; }}"
    Path("main.c").write_text(f"{PRELUDE}{definitions}\n{main}\n")
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    if WINDOWS[1] in flags:
        compiler = system_program("x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64-win32")
        # mingw has another name for the stack probe of Microsoft's runtime.
        probe = "-Wl,-u,___chkstk_ms,--defsym,__chkstk=___chkstk_ms"
        execute(compiler, *strict, "main.c", library, probe, "-o", "main.exe")
        return [system_program("wine", "wine and wine64"), "main.exe"]
    build, run = system_for(flags)
    execute(
        os.environ["CC"], *strict, "main.c", library, "-lm", "-lc", "-o", "main", *build, *options
    )
    return [*run, "./main"]


def run_main(*arguments, **keywords):
    return execute(*build_main(*arguments, **keywords))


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
