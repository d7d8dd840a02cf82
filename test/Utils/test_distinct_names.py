"""The check that no two files give one C++ name different meanings."""

from pathlib import Path

import pytest

from distinct_names import PRODUCT, clashes


def clashes_of(first, second, suffix):
    Path("a.h").write_text(f"namespace benday {{\n{first}\n}}")
    Path(f"b{suffix}").write_text(f"namespace benday {{\n{second}\n}}")
    return list(clashes([Path()]))


def test_the_product_has_none():
    assert clashes(PRODUCT) == {}


@pytest.mark.parametrize("suffix", [".h", ".cpp"])
@pytest.mark.parametrize(
    "second",
    [
        "struct Stream { Value memory; };",
        "/// A class.\nclass alignas(64) Stream final : public a::Base<int> {};",
        "template <typename T, int N = (2 > 1)>\nstruct [[nodiscard]] Stream {};",
        "enum class Stream : std::uint8_t { A };",
        "union Stream { int a; };",
        "namespace { struct Other {}; }\nvoid f() { g('}', \"}\", 1'000); }\nstruct Stream {};",
    ],
)
def test_a_second_type(second, suffix):
    assert clashes_of("class Stream { ~Stream(); };", second, suffix) == ["benday::Stream"]


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        ("class Builder {};", "using Builder = mlir::OpBuilder;", "Builder"),
        ("using Ints = A;", "using Ints = B;", "Ints"),
        ("inline int f(int a) { return 1; }", "inline int f(int b = 0) { return 2; }", "f(int)"),
        ("inline constexpr int kMost = 1;", "inline constexpr int kMost{2};", "kMost"),
        (
            "namespace a::b { struct S {}; }",
            "namespace a { namespace b { class S {}; } }",
            "a::b::S",
        ),
    ],
)
def test_other_kinds_of_name(first, second, name):
    assert clashes_of(first, second, ".h") == [f"benday::{name}"]


@pytest.mark.parametrize(
    "second",
    [
        "class Stream;",
        "namespace { struct Stream {}; }",
        "namespace keras { struct Stream {}; }",
        "struct Outer { struct Stream {}; };",
        "void g() { struct Stream {}; }",
        "// struct Stream {};",
        "using Ints = A;",
        "inline int f(double a) { return 2; }",
        "static inline int f(int a) { return 2; }",
    ],
)
def test_near_misses(second):
    first = "class Stream {}; using Ints = A; inline int f(int a) { return 1; }"
    assert clashes_of(first, second, ".h") == []
