"""NumPy's discrete draws and uniforms, as choices of a run.

Each function has the signature of the method that it replaces. The real method has checked the
arguments before, so that a call which fails in production fails here too.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, pairwise
from typing import Any

import numpy as np
from flint import fmpq

from exact_gibbs.arithmetic.numbers import ONE, ZERO
from exact_gibbs.sampler.grid import snapped
from exact_gibbs.sampler.run import GRID, Law, current, stop
from exact_gibbs.sampler.standins import Floats, StandIn, plain
from exact_gibbs.sampler.symbolic import at_value, check_law
from exact_gibbs.sampler.uniforms import uniform as _fresh_uniform

_MOST_TRIALS = 1000
_BLUR = 8  # grid points, by which NumPy's inversion of a distribution function may be off


def pick(law: Law, *, is_exact: bool = False) -> int:
    """One option. NumPy's weighted draws rest on uniforms, and so share their grid."""
    run = current()
    run.count()
    option = run.choose(law)
    if not (isinstance(law, int) or is_exact):
        run.blur(law[option], _BLUR)
    return option


def _each(draw: Callable[..., Any], size: Any, *parameters: Any, dtype: Any = np.int64) -> Any:
    """One draw for each cell of `size`, or of the broadcast parameters."""
    if size is None and not any(np.ndim(p) for p in parameters):
        return draw(*(p[()] if isinstance(p, np.ndarray) else p for p in parameters))
    result = np.empty(np.broadcast(*parameters).shape if size is None else size, dtype)
    columns = [np.broadcast_to(p, result.shape).flat for p in parameters]
    for i in range(result.size):
        result.flat[i] = draw(*(column[i] for column in columns))
    return result


def _floats(draw: Callable[..., Any], size: Any, *parameters: Any) -> Any:
    is_real = current().points is not None
    result = _each(draw, size, *parameters, dtype=float if is_real else object)
    return result.view(Floats) if isinstance(result, np.ndarray) and not is_real else result


def random(size: Any = None, dtype: Any = None, out: Any = None) -> Any:
    run = current()
    if out is not None:
        stop("uniforms are written into an array of real floats; leave out `out`")
    dtype = np.dtype(dtype)
    if is_float32 := dtype == np.float32:
        run.setting.rounded(32)
    if size is None:
        return _fresh_uniform(run, is_float32=is_float32)
    return _floats(partial(_fresh_uniform, run, is_float32=is_float32, kind=dtype.type), size)


def rand(*shape: int) -> Any:
    return random(shape or None)


def uniform(low: Any = 0, high: Any = 1, size: Any = None) -> Any:
    return _floats(lambda a, b: plain(a) + (plain(b) - plain(a)) * random(), size, low, high)


def integers(
    low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
) -> Any:
    if high is None:
        low, high = 0, low
    if size is None and type(low) is type(high) is int:
        result = low + pick(high - low + bool(endpoint))
    else:
        result = _each(
            lambda a, b: int(a) + pick(int(b) - int(a) + bool(endpoint)),
            size,
            low,
            high,
            dtype=dtype,
        )
        if isinstance(result, np.ndarray):
            return result
    return dtype(result) if isinstance(dtype, type) else np.dtype(dtype).type(result)


def randint(low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return integers(low, high, size, dtype)


def random_integers(low: Any, high: Any = None, size: Any = None) -> Any:
    low, high = (1, low) if high is None else (low, high)
    return integers(low, high, size, int, endpoint=True)


def random_bytes(length: int) -> bytes:
    return bytes(pick(256) for _ in range(length))


def _by_running_sum(weights: list[float], *, is_first: bool) -> int:
    """An index, as NumPy's `choice` finds it: by a uniform among the float sums of the weights."""
    setting = current().setting
    if len(set(weights) - {0}) == 1 and not (setting.is_on_grid or setting.jitter):
        share = fmpq(1, sum(map(bool, weights)))
        return pick(tuple(share if weight else ZERO for weight in weights))
    sums = np.cumsum(weights)  # which lose tiny weights
    cuts: list[Any] = [ZERO, *map(at_value, (sums / sums[-1])[:-1]), ONE]
    if setting.jitter:
        cuts = sorted(min(max(cut, ZERO), ONE) for cut in cuts)
    if setting.is_on_grid:
        cuts = [snapped(cut, GRID) for cut in cuts]
    law = tuple(high - low for low, high in pairwise(cuts))
    return pick(law, is_exact=setting.is_on_grid and is_first)


def _categorical(p: Any, taken: Sequence[int] = ()) -> int:
    """One index with probabilities `p`, given that it is none of `taken`."""
    weights = [0 * w if i in taken else w for i, w in enumerate(map(plain, p))]
    is_float = [isinstance(weight, float) for weight in weights]
    if any(is_float) and not any(isinstance(weight, StandIn) for weight in weights):
        at_value(max(weights))
        return _by_running_sum(weights, is_first=not taken)
    law = check_law([at_value(weight) for weight in p])
    left = 1 - sum(law[i] for i in taken)
    current().setting.nonzero(left + ZERO)
    return pick(tuple(ZERO if i in taken else value / left for i, value in enumerate(law)))


def distinct(population: int, wanted: int) -> list[int]:
    """An ordered sample without replacement."""
    moved: dict[int, int] = {}
    for i in range(wanted):
        j = i + pick(population - i)
        moved[i], moved[j] = moved.get(j, j), moved.get(i, i)
    return [moved[i] for i in range(wanted)]


def choice(
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    axis: int = 0,
    shuffle: bool = True,
) -> Any:
    items = np.asarray(a)
    population = items.shape[axis] if items.ndim else int(items)
    if p is not None and len(p) != population:
        raise ValueError("a and p must have same size")
    wanted = 1 if size is None else int(np.prod(size))
    taken: list[int] = []
    if p is not None:
        for _ in range(wanted):
            taken.append(_categorical(p, () if replace else taken))
    elif replace:
        taken = [pick(population) for _ in range(wanted)]
    elif shuffle or wanted < 2:
        taken = distinct(population, wanted)
    else:
        stop("`shuffle=False` leaves the order of the sample to NumPy; leave it out")
    index = taken[0] if size is None else np.array(taken, dtype=np.int64).reshape(size)
    return items.take(index, axis=axis) if items.ndim else index


def permutation(x: Any, axis: int = 0) -> Any:
    items = np.arange(x) if isinstance(x, int | np.integer) else np.asanyarray(x)
    return items.take(distinct(items.shape[axis], items.shape[axis]), axis=axis)


def shuffle(x: Any, axis: int = 0) -> None:
    if isinstance(x, np.ndarray):
        x[...] = permutation(x, axis)
    else:
        for i, item in enumerate([x[j] for j in distinct(len(x), len(x))]):
            x[i] = item


def permuted(x: Any, *, axis: int | None = None, out: Any = None) -> Any:
    if axis is None:
        result = permutation(np.ravel(x)).reshape(np.shape(x))
    else:
        result = np.apply_along_axis(permutation, axis, x)
    if out is not None:
        out[...] = result
    return result if out is None else out


def _coin(p: Any) -> tuple[Any, ...]:
    """The probabilities of failure and success."""
    success = at_value(p)
    return check_law([1 - success, success])


def _binomial(n: Any, p: Any) -> int:
    if (n := int(n)) > _MOST_TRIALS:
        stop(f"a binomial draw has more than {_MOST_TRIALS:,} trials")
    no, yes = _coin(p)
    return pick(tuple(math.comb(n, k) * yes**k * no ** (n - k) for k in range(n + 1)))


def binomial(n: Any, p: Any, size: Any = None) -> Any:
    return _each(_binomial, size, n, p)


def _counts(
    draw: Callable[[int, Any], list[int]], totals: Any, rows: Any, size: Any
) -> np.ndarray[Any, Any]:
    """One vector of counts for each row of parameters."""
    rows = np.asarray(rows)
    shape = np.broadcast_shapes(np.shape(totals), rows.shape[:-1]) if size is None else size
    result = np.empty((*np.atleast_1d(shape).astype(int), rows.shape[-1]), np.int64)
    totals, rows = np.broadcast_to(totals, result.shape[:-1]), np.broadcast_to(rows, result.shape)
    for cell in np.ndindex(totals.shape):
        result[cell] = draw(int(totals[cell]), rows[cell])
    return result


def _multinomial(n: int, pvals: Any) -> list[int]:
    """By conditional binomials, as in NumPy: the last outcome takes whatever is left."""
    counts, left = [], 1
    if any(isinstance(p, StandIn) and not 0 <= p <= 1 for p in pvals):
        raise ValueError("pvals < 0, pvals > 1 or pvals contains NaNs")
    for p in map(plain, pvals[:-1]):
        if isinstance(p, StandIn) and p > left:
            raise ValueError("sum(pvals[:-1]) > 1.0")
        counts.append(n and _binomial(n, min(p / left, 1)))
        n, left = n - counts[-1], left - p
    return [*counts, n]


def multinomial(n: Any, pvals: Any, size: Any = None) -> Any:
    return _counts(_multinomial, n, pvals, size)


def _hypergeometric(good: Any, bad: Any, sample: Any) -> int:
    good, bad, sample = int(good), int(bad), int(sample)
    ways = [math.comb(good, k) * math.comb(bad, sample - k) for k in range(sample + 1)]
    return pick(tuple(fmpq(w, math.comb(good + bad, sample)) for w in ways))


def hypergeometric(ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
    return _each(_hypergeometric, size, ngood, nbad, nsample)


def _from_urn(sample: int, colours: Any) -> list[int]:
    counts: list[int] = []
    for i, balls in enumerate(colours):
        counts.append(_hypergeometric(balls, sum(colours[i + 1 :]), sample - sum(counts)))
    return counts


def multivariate_hypergeometric(
    colors: Any, nsample: int, size: Any = None, method: str = "marginals"
) -> Any:
    return _counts(_from_urn, nsample, colors, size)


def _first_success(chances: Iterator[Any], first: int) -> int:
    """An unbounded count, from the chance that it is k given that it is at least k."""
    return next(k for k, chance in enumerate(chances, first) if pick(_coin(chance)))


def geometric(p: Any, size: Any = None) -> Any:
    return _each(lambda chance: _first_success((chance for _ in count()), 1), size, p)


def _from_masses(law: Any, *shapes: Any) -> int:
    """A draw from one of SciPy's discrete laws whose support has a lower end."""
    memo, shapes = current().setting.memo, tuple(map(float, shapes))

    def chance(k: int) -> Any:
        if (known := (law.name, shapes, k)) not in memo:
            mass, tail = law.pmf(k, *shapes), law.sf(k, *shapes)
            memo[known] = float(mass / (mass + tail)) if tail > 0 else 1.0
        return memo[known]

    first = int(law.support(*shapes)[0])
    return _first_success(map(chance, count(first)), first)


def by_masses(name: str, size: Any, *shapes: Any) -> Any:
    """Draws from the discrete law that SciPy knows by this name."""
    import scipy.stats

    return _each(partial(_from_masses, getattr(scipy.stats, name)), size, *shapes)


SHARED: dict[str, Callable[..., Any]] = {
    "random": random,
    "uniform": uniform,
    "bytes": random_bytes,
    "choice": choice,
    "permutation": permutation,
    "shuffle": shuffle,
    "binomial": binomial,
    "multinomial": multinomial,
    "hypergeometric": hypergeometric,
    "geometric": geometric,
    "poisson": lambda lam=1, size=None: by_masses("poisson", size, lam),
    "negative_binomial": lambda n, p, size=None: by_masses("nbinom", size, n, p),
    "logseries": lambda p, size=None: by_masses("logser", size, p),
    "zipf": lambda a, size=None: by_masses("zipf", size, a),
}
MODERN = SHARED | {
    "integers": integers,
    "permuted": permuted,
    "multivariate_hypergeometric": multivariate_hypergeometric,
}
"""The methods of `Generator`."""
LEGACY = SHARED | {
    "rand": rand,
    "random_sample": random,
    "randint": randint,
    "random_integers": random_integers,
}
"""The methods of `RandomState`."""
