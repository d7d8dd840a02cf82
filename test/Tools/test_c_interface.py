"""C programs, linked against what `benday compile` writes."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from support import assert_close, execute, parse, randn, run_c

W = randn(96, 160) / 10
LAYER = parse("g (float[n,96] x) => (float[n,160] y) { t = MatMul(x, w)  y = Sin(t) }", w=W)
X = (np.arange(64 * 96, dtype=np.float32) % 7 - 3).reshape(64, 96)

PRELUDE = """
#include "net.h"
#include <stdio.h>
#include <string.h>
#define CHECK(claim) if (!(claim)) return fprintf(stderr, "not so: %s\\n", #claim), 1
static char context[NET_CONTEXT_BYTES] __attribute__((aligned(64)));
"""
# The tensors start one element into their buffers, so that they have only natural alignment.
LAYER_PRELUDE = f"""{PRELUDE}
static float x_buffer[1 + 64 * 96], y_buffer[1 + 64 * 160];
static float *const x = x_buffer + 1, *const y = y_buffer + 1;
static void fill(void) {{
  memset(context, 0xff, sizeof context);
  for (int i = 0; i < 64 * 96; ++i) x[i] = i % 7 - 3;
}}
static void show(int rows) {{ for (int i = 0; i < rows * 160; ++i) printf("%.9g ", y[i]); }}
"""


def compile_to(path, model, *flags):
    onnx.save(model, "model.onnx")
    execute("benday", "compile", "model.onnx", "-o", path, *flags)


def layer(rows):
    return np.sin(X[:rows] @ W).ravel()


@pytest.mark.parametrize("path", ["net.o", "./net.so"])
def test_object_and_shared_library(path):
    compile_to(path, LAYER, "--shape", "x=3,96")
    main = """int main(void) {
      fill();
      CHECK(net_init(context) == 0 && net_run(context, x, y) == 0);
      show(3);
    }\n"""
    assert_close([run_c(LAYER_PRELUDE + main, path)], [layer(3)])


def test_run_time_extent():
    compile_to("net.o", LAYER, "--shape", "x=rows:40,96")
    main = """int main(void) {
      fill();
      CHECK(net_init(context) == NET_SUCCESS);
      CHECK(net_run(context, NET_MAX_EXTENT + 1, x, y) == NET_BAD_EXTENT);
      CHECK(net_run(context, -1, x, y) == NET_BAD_EXTENT);
      CHECK(net_run(context, 7, x, y) == NET_SUCCESS && y[7 * 160] == 0);
      show(7);
    }\n"""
    assert_close([run_c(LAYER_PRELUDE + main, "net.o")], [layer(7)])


def test_bad_context():
    compile_to("net.o", LAYER, "--shape", "x=1,96")
    main = """int main(void) {
      printf("%d %d", net_init(0) - NET_BAD_CONTEXT, net_init(context + 4) - NET_BAD_CONTEXT);
    }\n"""
    assert run_c(PRELUDE + main, "net.o").tolist() == [0, 0]


def test_the_callers_own_parallel_for():
    compile_to("net.o", LAYER, "--shape", "x=64,96", "--threads", "3")
    main = """
    static void backwards(void *pool, void (*task)(void *, int64_t), void *data, int64_t count) {
      for (*(int64_t *)pool += count; count > 0;) task(data, --count);
    }
    int main(void) {
      int64_t tasks = 0;
      fill();
      CHECK(net_init(context) == 0);
      net_set_parallel_for(context, backwards, &tasks);
      CHECK(net_run(context, x, y) == 0 && tasks > 1);
      show(64);
    }\n"""
    assert_close([run_c(LAYER_PRELUDE + main, "net.o")], [layer(64)])


def test_carried_state():
    model = parse("g (float[1] x, float[1] old) => (y, new) { new = Add(old, x)  y = Neg(new) }")
    compile_to("net.o", model, "--carry", "new=old")
    main = """int main(void) {
      float x = 2, y;
      memset(context, 0xff, sizeof context);
      CHECK(net_init(context) == 0);
      for (int i = 0; i < 5; ++i) {
        if (i == 3) net_reset(context);
        CHECK(net_run(context, &x, &y) == 0);
        printf("%g ", y);
      }
    }\n"""
    assert run_c(PRELUDE + main, "net.o").tolist() == [-2, -4, -6, -2, -4]


def test_two_models_in_one_program():
    for path, factor in ("net.o", 2), ("other-net.o", 3):
        graph = "g (float[1,1] x) => (y) { y = MatMul(x, w) }"
        compile_to(path, parse(graph, w=np.full((1, 1), factor, np.float32)))
    main = """#include "other-net.h"
    static char other[OTHER_NET_CONTEXT_BYTES] __attribute__((aligned(64)));
    int main(void) {
      float x = 5, y, z;
      CHECK(net_init(context) == 0 && other_net_init(other) == 0);
      CHECK(net_run(context, &x, &y) == 0 && other_net_run(other, &x, &z) == 0);
      printf("%g %g", y, z);
    }\n"""
    assert run_c(PRELUDE + main, "net.o", "other-net.o").tolist() == [10, 15]


def test_the_object_is_self_contained():
    compile_to("net.o", LAYER, "--shape", "x=64,96", "--threads", "2")
    symbols = [line.split()[:2] for line in execute("llvm-nm", "-P", "net.o").splitlines()]
    assert all(name.startswith("net_") for name, kind in symbols if kind.isupper() and kind != "U")
    assert not [name for name, kind in symbols if kind in "bBdD"], "these can be written"
    assert {name for name, kind in symbols if kind == "U"} <= {"sinf", "memcpy", "memset"}


def test_a_long_loop_needs_little_stack_and_a_bad_index_gives_a_status():
    source = parse(
        """g (float[100000] x, int64 at) => (y) {
            s = Loop(trips, "", x) <body = b (int64 i, bool c, float[100000] a) => (more, t) {
                more = Identity(c) v = Gather(a, at) t = Max(a, v) }>
            y = ReduceMin(s) }""",
        trips=np.int64(2000),
    )
    compile_to("net.o", source)
    main = """#include <pthread.h>
    static float x[100000], y;
    static int64_t at = 7;
    static int status;
    static void *call(void *none) { status = net_run(context, x, &at, &y); return none; }
    int main(void) {
      pthread_attr_t small;
      pthread_t thread;
      x[7] = 3;
      CHECK(net_init(context) == 0 && pthread_attr_init(&small) == 0);
      CHECK(pthread_attr_setstacksize(&small, 32768) == 0);
      CHECK(pthread_create(&thread, &small, call, 0) == 0 && pthread_join(thread, 0) == 0);
      printf("%d %g", status, y);
      at = 100000;
      CHECK(net_run(context, x, &at, &y) != 0);
    }\n"""
    assert run_c(PRELUDE + main, "net.o", "-pthread").tolist() == [0, 3]


def test_any_tensor_names_give_a_valid_header():
    names = ["a.b", "a/b", "A_B", "x:0", "7", "int", "class", "context", "int64_t", "NULL", "_"]
    names += ["errno", "__x", "größe", "*/ #error /*", "line\nbreak", "end??/", "back\\"]
    names += ['say "x"', "cr\rlf", "重み", "вес", "net_run", "NET_CONTEXT_BYTES"]
    model = parse("g () => (y) { y = Sum() }")
    model.graph.node[0].input.extend(names)
    model.graph.input.extend(onnx.helper.make_tensor_value_info(n, 1, [1]) for n in names)
    compile_to("net.o", model)

    inputs = "".join(f"x + {i}, " for i in range(len(names)))
    main = f"""int main(void) {{
      float x[{len(names)}], y;
      for (int i = 0; i < {len(names)}; ++i) x[i] = i;
      CHECK(net_init(context) == 0 && net_run(context, {inputs}&y) == 0);
      printf("%g", y);
    }}\n"""
    source = "#include <errno.h>\n#include <stddef.h>\n" + PRELUDE + main
    assert run_c(source, "net.o").tolist() == [sum(range(len(names)))]
    Path("main.cpp").write_text(source)
    execute(os.environ["CXX"], "-Wall", "-Werror", "main.cpp", "net.o", "-o", "main")
    assert '"x:0": float32[1]' in Path("net.h").read_text()
