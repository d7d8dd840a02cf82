"""The function `benday_add_model`."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from support import execute, parse, refusal

MAIN = """#include "scale.h"
    #include <stdio.h>
    static _Alignas(64) char context[SCALE_CONTEXT_BYTES];
    int main(void) {
      float x = 3, y;
      return scale_init(context) || scale_run(context, &x, &y) || !printf("%g", y);
    }"""


def scale(factor):
    return parse("g (float[1] x) => (y) { y = Mul(x, w) }", w=np.float32([factor]))


def test_it_compiles_again_when_external_data_changes():
    Path("my models").mkdir()
    options = {"save_as_external_data": True, "location": "the data", "size_threshold": 0}
    onnx.save(scale(2), "my models/scale.onnx", **options)
    assert "overwrite" in refusal(
        "compile", "my models/scale.onnx", "--emit", "asm", "-o", "my models/the data"
    )
    Path("CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.20)
        project(app C)
        find_package(benday REQUIRED)
        add_executable(app main.c)
        benday_add_model(app MODEL "my models/scale.onnx" CPU x86-64-v2)""")
    Path("main.c").write_text(MAIN)
    execute("cmake", "-B", "build")
    execute("cmake", "--build", "build")
    assert execute("build/app") == "6"
    assert "no work to do" in execute("cmake", "--build", "build")
    np.float32([5]).tofile("my models/the data")
    execute("cmake", "--build", "build")
    assert execute("build/app") == "15"


ADD_APP = "add_executable(app ${CMAKE_SOURCE_DIR}/main.c)\n"
# The lists of the top directory and of "my models", and where the program ends up.
LAYOUTS = {
    "the target is above": (
        ADD_APP + 'add_subdirectory("my models")',
        "benday_add_model(app MODEL ../scale.onnx)",
        "app",
    ),
    "the target is below": (
        'add_subdirectory("my models")\nbenday_add_model(app MODEL scale.onnx)',
        ADD_APP,
        "my models/app",
    ),
    "a library is below": (
        ADD_APP + 'add_subdirectory("my models")\ntarget_link_libraries(app scale)',
        "benday_add_model(scale MODEL ../scale.onnx)",
        "app",
    ),
}


@pytest.mark.parametrize("version", ["3.16", "3.20"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_across_directories(layout, version):
    top, below, program = LAYOUTS[layout]
    start = (
        f"cmake_minimum_required(VERSION {version})\nproject(p C)\nfind_package(benday REQUIRED)"
    )
    Path("CMakeLists.txt").write_text(f"{start}\n{top}\n")
    Path("my models").mkdir()
    Path("my models/CMakeLists.txt").write_text(f"{below}\n")
    Path("main.c").write_text(MAIN)
    onnx.save(scale(2), "scale.onnx")
    execute("cmake", "-B", "build")
    execute("cmake", "--build", "build", "--target", "app")
    assert execute(f"build/{program}") == "6"
    onnx.save(scale(5), "scale.onnx")
    execute("cmake", "--build", "build")
    assert execute(f"build/{program}") == "15"


@pytest.mark.parametrize(
    ("system", "processor", "mark"),
    [
        ("Linux", "arm", "elf32-littlearm"),
        ("Linux", "armv7l", "elf32-littlearm"),
        ("Linux", "riscv64", "elf64-littleriscv"),
        ("Windows", "ARM64", "coff-arm64"),
        ("Generic", "aarch64", "elf64-littleaarch64"),
        ("iOS", "", "platform ios"),
    ],
)
def test_the_target_follows_the_system_that_is_built_for(system, processor, mark):
    """The variables are set as a toolchain file would set them, which needs no SDK here."""
    onnx.save(scale(2), "scale.onnx")
    Path("CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.20)
        project(app C)
        find_package(benday REQUIRED)
        set(CMAKE_CROSSCOMPILING TRUE)
        set(CMAKE_SYSTEM_NAME {system})
        set(CMAKE_SYSTEM_PROCESSOR "{processor}")
        benday_add_model(scale MODEL scale.onnx)""")
    execute("cmake", "-B", "build")
    execute("cmake", "--build", "build", "--target", "scale.benday/scale.o")
    assert mark in execute("llvm-objdump", "--private-headers", "-h", "build/scale.benday/scale.o")
