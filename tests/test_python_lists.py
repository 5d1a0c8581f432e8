"""The kernels that read CPython's objects. Run this on a new Python before allowing it."""

import sys
import sysconfig

import pytest

from mfi_core.inputs import baskets, python_lists
from mfi_core.inputs.baskets import to_arrays

needs_kernels = pytest.mark.skipif(not python_lists._is_tested_build(), reason="Arrow reads lists")


@needs_kernels
@pytest.mark.parametrize("items", [[0, -1, 2**63 - 1, -(2**63)], ["", "a", "é", "𝄞\0"]])
def test_plain_lists_are_read(items):
    given = [[], items, tuple(items[:2])]
    assert python_lists.plain_lists(given).to_pylist() == list(map(list, given))
    assert python_lists.plain_lists(given, 1, enough=1).to_pylist() == [items]
    assert python_lists.plain_lists(given, 3) is None


@pytest.mark.parametrize("odd", [[2**63], [1, True], [1, "a"], ["a", "\ud800"], {1}, None, [1.0]])
def test_anything_else_is_left_to_arrow(odd):
    assert python_lists.plain_lists([odd]) is None


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (sys.implementation, "name", "pypy"),
        (python_lists, "_NEWEST_TESTED", (3, 10)),
        (sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get),
    ],
)
def test_no_kernel_reads_the_objects_of_an_untested_build(owner, name, value, monkeypatch):
    monkeypatch.setattr(python_lists, "_read_integers", None)  # calling it would raise
    monkeypatch.setattr(owner, name, value)
    assert [array.to_pylist() for array in to_arrays([[5, 7], [9]])] == [[[5, 7], [9]]]


@pytest.mark.parametrize("odd", [{8}, None, [2**63], ["x"], [], range(3)])
@pytest.mark.parametrize("place", [0, 4, 5, 11])
def test_a_list_is_read_whole_wherever_it_stops_being_plain(odd, place, monkeypatch):
    monkeypatch.setattr(baskets, "_CHUNK_ITEMS", 10)
    given = [[k, k + 100] for k in range(12)]
    given[place] = odd
    read = [basket for array in to_arrays(given) for basket in array.to_pylist()]

    def spelt(lists):
        return [None if basket is None else list(map(str, basket)) for basket in lists]

    assert spelt(read) == spelt(given)
