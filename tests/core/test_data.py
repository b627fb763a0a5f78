"""Our data classes behave as the standard ones do."""

import operator
import os
import pickle
import subprocess
import sys
from dataclasses import asdict, dataclass, field, replace
from itertools import product

import pytest

from invcheck_ir.data import frozen, mutable
from invcheck_ir.expr import Select, Source

ARGUMENTS = [(1,), (1, "x"), (2, "x"), (1, "y", (3,)), (1, "y", (4,), "note")]


def family(decorate):
    @decorate
    class Base:
        first: int
        self: str = "x"
        marks: tuple = field(default_factory=tuple)
        place: int = field(default=0, kw_only=True)

    @decorate
    class Derived(Base):
        note: str = field(default="", compare=False, repr=False)

    return Base, Derived


def behaviour(decorate):
    base, derived = family(decorate)
    made = [derived(*each) for each in ARGUMENTS] + [derived(1, place=5), replace(derived(1), note="other")]
    comparisons = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
    return (
        [(repr(each), asdict(each), each == base(each.first)) for each in made],
        [compare(one, other) for compare in comparisons for one, other in product(made, repeat=2)],
        len(set(made)),
        derived.__match_args__,
    )


def test_frozen_classes_agree_with_the_standard_ones():
    assert behaviour(frozen(order=True)) == behaviour(dataclass(frozen=True, order=True))


@pytest.mark.parametrize("arguments", [(), (1, "x", (), "note", 5)])
def test_wrong_arguments_are_refused(arguments):
    with pytest.raises(TypeError, match=r"Derived\.__init__"):
        family(frozen)[1](*arguments)


def test_a_mutable_instance_has_its_own_defaults_and_equals_only_itself():
    @mutable
    class Bag:
        items: list = field(default_factory=list)

    one, other = Bag(), Bag()
    assert one != other
    one.items.append(1)
    assert other.items == []


def test_a_kept_hash_does_not_travel_to_another_process():
    query = Select((), (Source("a", "t"),))
    hash(query)
    code = (
        "import pickle, sys; from dataclasses import replace; query = pickle.load(sys.stdin.buffer);"
        "sys.exit(hash(query) != hash(replace(query)))"
    )
    elsewhere = os.environ | {"PYTHONHASHSEED": "7"}
    assert subprocess.run([sys.executable, "-c", code], input=pickle.dumps(query), env=elsewhere).returncode == 0
