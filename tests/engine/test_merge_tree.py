import math
import operator
import random

import pytest

from dclassify.engine import on_threads, parallel_map
from dclassify.engine.jobs.merging import MergeTree, Span
from dclassify.engine.jobs.requests import Failure, Pass

BRACKETS = Pass(str, "({} {})".format, None, 0)


def tree_of(blocks, request=BRACKETS):
    tree = MergeTree(request)
    for block in blocks:
        tree.add(Span(block, 1, request.visit(block)))
    return tree


def test_the_tree_is_binary_with_earlier_blocks_on_the_left():
    assert tree_of(range(1)).total() == "0"
    assert tree_of(range(7)).total() == "(((0 1) (2 3)) ((4 5) 6))"


@pytest.mark.parametrize("n_blocks", [2, 5, 16, 37])
def test_who_holds_which_blocks_and_who_answers_first_do_not_matter(n_blocks):
    draw = random.Random(n_blocks)
    for n_workers in range(1, 9):
        blocks = draw.sample(range(n_blocks), n_blocks)
        spans = [s for first in range(n_workers) for s in tree_of(blocks[first::n_workers]).spans()]
        lead = MergeTree(BRACKETS)
        with on_threads(4):
            parallel_map(lead.add, draw.sample(spans, len(spans)))
        assert lead.total() == tree_of(range(n_blocks)).total()


def test_a_run_of_blocks_passes_on_few_spans():
    assert len(tree_of(range(1, 1023)).spans()) <= 2 * math.log2(1024)


def test_exact_summaries_become_one():
    tree = MergeTree(Pass(None, operator.add, int, 0))
    for number in range(10):
        tree.add(Span(0, 0, number))
    assert tree.spans() == [Span(0, 0, 45)]


def test_a_failed_merge_is_the_result():
    total = tree_of([0, 1, 2], Pass(int, lambda left, right: right / left, None, 0)).total()
    assert isinstance(total, Failure)
    assert isinstance(total.error, ZeroDivisionError)
