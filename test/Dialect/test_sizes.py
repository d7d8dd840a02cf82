"""The normal form of a size means what Python's own arithmetic makes of the formula."""

import itertools
import random
import re
from pathlib import Path

from support import execute

BOUNDS = {"m": 7, "n": 12}


def random_formula(rng, depth):
    """A list of terms, each a sign and a list of factors."""

    def factor():
        kind = rng.randrange(6 if depth else 3)
        if kind == 0:
            return str(rng.randint(1, 6))
        if kind < 3:
            return "{}:{}".format(*rng.choice(list(BOUNDS.items())))
        inner = spell(random_formula(rng, depth - 1))
        if kind < 5:
            return f"floordiv({inner}, {rng.randint(1, 6)})"
        return f"{rng.choice(['min', 'max'])}({inner}, {spell(random_formula(rng, 0))})"

    return [
        (rng.choice("++-"), [factor() for _ in range(rng.randint(1, 2))])
        for _ in range(rng.randint(1, 3))
    ]


def spell(terms):
    return " ".join(f"{sign} {' * '.join(factors)}" for sign, factors in terms).removeprefix("+ ")


def normal_forms(formulas):
    lines = [f"benday.extent of <{formula}> : tensor<i64>" for formula in formulas]
    Path("sizes.mlir").write_text("\n".join(["func.func @f() {", *lines, "return }"]))
    printed = execute("benday-opt", "sizes.mlir", "--mlir-print-local-scope")
    forms = re.findall(r"extent of <(.*)> :", printed)
    assert len(forms) == len(formulas)
    return forms


def values_of(formula):
    code = compile(re.sub(r":\d+", "", formula), "formula", "eval")
    calls = itertools.product(*(range(bound + 1) for bound in BOUNDS.values()))
    return [eval(code, {"floordiv": lambda a, b: a // b, "m": m, "n": n}) for m, n in calls]


def test_the_normal_form_keeps_every_value():
    rng = random.Random(0)
    formulas = [spell(random_formula(rng, 2)) for _ in range(1000)]
    for formula, form in zip(formulas, normal_forms(formulas), strict=True):
        assert values_of(form) == values_of(formula), formula


def test_the_normal_form_ignores_order_and_is_final():
    rng = random.Random(1)
    formulas = [random_formula(rng, 2) for _ in range(1000)]
    forms = normal_forms([spell(terms) for terms in formulas])
    mirrored = [[(sign, factors[::-1]) for sign, factors in terms[::-1]] for terms in formulas]
    assert normal_forms([spell(terms) for terms in mirrored]) == forms
    assert normal_forms(forms) == forms
