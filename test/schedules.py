"""Compiles a model after a check that it gets the schedule that a test is about."""

import pytest

import benday
from support import parse, plan

THREADS = pytest.mark.parametrize("threads", [1, 2])


def compile_with(is_chosen, model, threads=1, shapes=None):
    assert is_chosen(plan(model, threads, shapes))
    return benday.compile(model, threads=threads, shapes=shapes)


def run(is_chosen, graph, inputs, threads=1, **weights):
    return compile_with(is_chosen, parse(graph, **weights), threads)(*inputs)


def typed(array):
    return f"float[{','.join(map(str, array.shape))}]"
