"""Comparisons of whole arrays of uniforms, made only for the cells that the step goes on to use.

A checkerboard update compares a uniform at every site, and then masks half of the answers away.
Making each comparison at once would square the number of paths.

Waiting changes no law. A comparison only narrows what is known of its uniform, so the order of
comparisons does not matter, and one that is never read sums out. Its operands are taken when it is
written, so later changes to them do not reach it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from exact_gibbs.sampler.run import ACTIVE, NeedsRealFloat, give_up

_SETTLED_BY = {
    np.bitwise_and: False,
    np.logical_and: False,
    np.bitwise_or: True,
    np.logical_or: True,
}
"""The value of one Boolean operand that makes the other one needless."""


class Deferred(NDArrayOperatorsMixin):
    """An array whose cells are computed when they are read. Any other use computes them all."""

    def __init__(self, cells: Any, dtype: Any) -> None:
        self._cells, self.dtype = cells, np.dtype(dtype)
        """`_cells` is an array of functions, each of which computes one cell."""
        self._whole: Any = None
        """The real array, once all is computed. From then on it alone is read and written."""
        self._is_sliced = False
        """Whether a computed part was handed out where NumPy would have given a view."""

    @staticmethod
    def of(function: Callable[..., Any], dtype: Any, *operands: Any) -> "Deferred":
        """`function` gets, for each operand, a function that reads its cell."""
        # Binds the function to the readers of each cell, with broadcasting, and calls nothing.
        cells = np.frompyfunc(partial(partial, function), len(operands), 1)
        return Deferred(cells(*map(_readers, operands)), dtype)

    def _read(self, cells: Any) -> Any:
        """Compute these cells, which may split uniforms."""
        return np.array([cell() for cell in cells.flat], self.dtype).reshape(cells.shape)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """Compute all cells, once. Giving up here has the step run again without deferring."""
        if self._whole is None:
            if self._is_sliced and ACTIVE.run:  # a slice would not follow changes to the whole
                give_up("an array of comparisons is used after a slice of it", NeedsRealFloat)
            self._whole = self._read(self._cells)
        return np.array(self._whole, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        """Compute just the cells that are indexed.

        Reading a cell again gives the same answer, since its uniform has been narrowed to one side
        of the threshold. A slice is a copy where NumPy's is a view, so it is made read-only.
        """
        if self._whole is None:
            cells = self._cells[index]
            if not isinstance(cells, np.ndarray):
                return self.dtype.type(cells())
            part = self._read(cells)
            if np.may_share_memory(cells, self._cells):  # a step that writes here is run undeferred
                part.flags.writeable, self._is_sliced = False, True
            return part
        return np.asarray(self)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self)[index] = value

    def __getattr__(self, name: str) -> Any:
        """An attribute of the real array. Only the shape is known without computing it."""
        if name.startswith("_"):  # NumPy probes for such names, which must compute nothing
            raise AttributeError(name)
        return getattr(self._cells if name in ("shape", "ndim", "size") else np.asarray(self), name)

    def __len__(self) -> int:
        return len(self._cells)

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce__(self) -> Any:
        """A copy or a pickle is an ordinary array."""
        return np.array, (np.array(self),)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """Logic and products stay deferred, and read the operand that is known first."""
        is_logic = all(getattr(operand, "dtype", None) == np.bool_ for operand in inputs)
        if method == "__call__" and not options:
            known_first = sorted(inputs, key=lambda operand: isinstance(operand, Deferred))
            if is_logic and ufunc in (np.invert, np.logical_not):
                return Deferred.of(lambda cell: not cell(), bool, self)
            if is_logic and ufunc in _SETTLED_BY:
                return Deferred.of(partial(_connect, _SETTLED_BY[ufunc]), bool, *known_first)
            if ufunc is np.multiply and all(map(_is_factor, inputs)):
                dtype = np.result_type(*(getattr(x, "dtype", x) for x in inputs))
                return Deferred.of(partial(_product, dtype.type), dtype, *known_first)
        return getattr(ufunc, method)(*_real(inputs), **_real(options))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        """`np.where` stays deferred, and reads only the branch that each cell takes.

        Its dtype must be known beforehand, which rules out lists and arrays of objects.
        """
        if function is np.where and len(arguments) == 3:
            branches = [x.dtype if isinstance(x, Deferred) else x for x in arguments[1:]]
            if not any(isinstance(branch, list | tuple) for branch in branches) and all(
                np.asarray(x).dtype != object for x in arguments if not isinstance(x, Deferred)
            ):
                return Deferred.of(_select, np.result_type(*branches), *arguments)
        return function(*_real(arguments), **_real(options))


def _connect(settles: bool, first: Any, second: Any) -> Any:
    """A conjunction if `settles` is False, else a disjunction. `second` is read only if needed."""
    return settles if first() == settles else second()


def _is_factor(operand: Any) -> bool:
    """Whether an operand of a product allows that product to be deferred.

    It must hold plain numbers. If it is deferred it may go unread beside a 0, so it must hold whole
    ones: 0 times an infinity or NaN is not 0.
    """
    if isinstance(operand, Deferred):
        return operand.dtype.kind in "bi"
    is_array = type(operand) is np.ndarray or isinstance(operand, np.generic)
    return operand.dtype.kind in "bif" if is_array else type(operand) in (int, float)


def _product(kind: Any, first: Any, second: Any) -> Any:
    """The product of two cells. The second is not read if the first is 0."""
    return factor * kind(second()) if (factor := kind(first())) else factor


def _select(test: Any, yes: Any, no: Any) -> Any:
    """One cell of `np.where`."""
    return yes() if test() else no()


def _readers(operand: Any) -> Any:
    """For each cell, a function that gives the value which it has now."""
    if isinstance(operand, Deferred) and operand._whole is None:
        return operand._cells
    return np.frompyfunc(lambda value: lambda: value, 1, 1)(np.asarray(operand))


def _real(value: Any) -> Any:
    """The arguments of a call, with each deferred array computed in full."""
    if isinstance(value, dict):
        return {name: _real(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_real, value))
    return np.asarray(value) if isinstance(value, Deferred) else value
