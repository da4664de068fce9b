"""The laws of `scipy.stats`: their `rvs`, and their densities at stand-ins."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from inspect import Parameter, Signature
from typing import Any, NamedTuple

import numpy as np

from exact_gibbs.algebra.terms.graph import PI
from exact_gibbs.sampler.continuous.draws import Call, each_cell, each_vector, require, scaled
from exact_gibbs.sampler.continuous.linear_algebra import determinant, inverse, require_symmetric
from exact_gibbs.sampler.continuous.numbers import Traced, applied, as_array, term_of, tracing
from exact_gibbs.sampler.continuous.run import ContinuousRun
from exact_gibbs.sampler.providers.generators import Held
from exact_gibbs.sampler.providers.numpy_random import GLOBAL, LEGACY, MODERN
from exact_gibbs.sampler.providers.provider import private_draw
from exact_gibbs.sampler.proxies.arrays import settle
from exact_gibbs.sampler.proxies.standins import as_numpy, has_stand_in
from exact_gibbs.sampler.run import ACTIVE, give_up


class _Law(NamedTuple):
    """At location 0 and scale 1."""

    log_density: Callable[..., Any]
    support: tuple[float, float] = (-math.inf, math.inf)
    draw: Callable[..., Any] | None = None


def _log(x: Any) -> Any:
    """Exact for a plain number too, so that it cancels."""
    return (x if isinstance(x, Traced) else Traced(term_of(x))).log()


def _log_pi() -> Any:
    return Traced(PI).log()


def _normal(z: Any) -> Any:
    return -(z**2 + _log(2) + _log_pi()) / 2


def _gamma(z: Any, a: Any) -> Any:
    return (a - 1) * _log(z) - z - _lgamma(a)


def _lgamma(x: Any) -> Any:
    return applied("lgamma", x)


def _beta(z: Any, a: Any, b: Any) -> Any:
    return (a - 1) * _log(z) + (b - 1) * _log(1 - z) + _lgamma(a + b) - _lgamma(a) - _lgamma(b)


def _student(z: Any, df: Any) -> Any:
    constant = _lgamma((df + 1) / 2) - _lgamma(df / 2) - (_log(df) + _log_pi()) / 2
    return constant - (df + 1) / 2 * _log(1 + z**2 / df)


def _binomial(k: Any, n: Any, p: Any) -> Any:
    if not has_stand_in([k, n]) and k > n:
        return -math.inf
    ways = _lgamma(n + 1) - _lgamma(k + 1) - _lgamma(n - k + 1)
    return ways + k * _log(p) + (n - k) * _log(1 - p)


_POSITIVE, _UNIT = (0, math.inf), (0, 1)
LAWS = {
    "norm": _Law(_normal, draw=Call.normal),
    "t": _Law(_student, draw=Call.student),
    "cauchy": _Law(lambda z: _student(z, 1), draw=lambda call: call.student(1)),
    "laplace": _Law(lambda z: -abs(z) - _log(2)),
    "gamma": _Law(_gamma, _POSITIVE, Call.gamma),
    "invgamma": _Law(
        lambda z, a: _gamma(1 / z, a) - 2 * _log(z), _POSITIVE, lambda call, a: 1 / call.gamma(a)
    ),
    "chi2": _Law(lambda z, df: _gamma(z / 2, df / 2) - _log(2), _POSITIVE, Call.chisquare),
    "expon": _Law(lambda z: -z, _POSITIVE, Call.exponential),
    "lognorm": _Law(
        lambda z, s: _normal(_log(z) / s) - _log(s * z), _POSITIVE, lambda c, s: c.lognormal(0, s)
    ),
    "halfnorm": _Law(lambda z: _normal(z) + _log(2), _POSITIVE),
    "halfcauchy": _Law(lambda z: _student(z, 1) + _log(2), _POSITIVE),
    "beta": _Law(_beta, _UNIT, Call.beta),
    "uniform": _Law(lambda z: 0, _UNIT, Call.uniform),
    "poisson": _Law(lambda k, mu: k * _log(mu) - mu - _lgamma(k + 1), _POSITIVE),
    "binom": _Law(_binomial, _POSITIVE, Call.binomial),
    "bernoulli": _Law(lambda k, p: _binomial(k, 1, p), _POSITIVE, lambda c, p: c.binomial(1, p)),
}
_DISCRETE = {"poisson", "binom", "bernoulli"}


def _law_of(distribution: Any, method: str) -> _Law:
    import scipy.stats

    name = distribution.name
    if name not in LAWS or type(distribution) is not type(getattr(scipy.stats, name)):
        give_up(f"`{name}.{method}` cannot be followed; these laws can: {', '.join(LAWS)}")
    return LAWS[name]


def _bound(distribution: Any, given: Any, named: Any, *more: str) -> list[Any]:
    """The shapes, the location, the scale and any `more`, as SciPy reads its arguments."""
    shapes = (distribution.shapes or "").replace(",", " ").split()
    defaults: dict[str, Any] = {"loc": 0} | ({} if distribution.name in _DISCRETE else {"scale": 1})
    defaults |= dict.fromkeys(more)
    kind = Parameter.POSITIONAL_OR_KEYWORD
    parameters = [Parameter(name, kind) for name in shapes]
    parameters += [Parameter(name, kind, default=value) for name, value in defaults.items()]
    bound = Signature(parameters).bind(*given, **named)
    bound.apply_defaults()
    return [bound.arguments.get(name, 1) for name in (*shapes, "loc", "scale", *more)]


def _draw_from(holder: Any, random_state: Any) -> None:
    """Give up unless the generator that SciPy would use is one of the step's."""
    generator = holder.random_state if random_state is None else random_state
    generator = LEGACY if generator is GLOBAL or generator is np.random else generator
    if not (isinstance(generator, Held) or generator is LEGACY or generator is MODERN):
        give_up(private_draw())
    for guard in generator.guards:
        guard()


def _rvs(real: Any, distribution: Any, *given: Any, random_state: Any = None, **named: Any) -> Any:
    if distribution.name == "randint":
        return real(distribution, *given, random_state=random_state, **named)
    if (draw := _law_of(distribution, "rvs").draw) is None:
        give_up(f"`{distribution.name}.rvs` is a draw that cannot be followed")
    _draw_from(distribution, random_state)
    *parameters, size = _bound(distribution, given, named, "size")

    def cell(call: Call, *numbers: Any) -> Any:
        *shapes, loc, scale = numbers
        return loc + scaled(draw(call, *shapes), scale)

    result = each_cell(cell, None if size == () else size, *parameters)
    return as_numpy(result)


def _log_density(real: Any, distribution: Any, *given: Any, **named: Any) -> Any:
    """`logpdf` or `logpmf`."""
    x, given = (given[0], given[1:]) if given else (named.pop("x" if "x" in named else "k"), ())
    law, is_discrete = _law_of(distribution, real.__name__), distribution.name in _DISCRETE

    def cell(point: Any, *numbers: Any) -> Any:
        if any(not has_stand_in(n) and n != n for n in (point, *numbers)):
            return math.nan
        *shapes, loc, scale = (n if has_stand_in(n) else Traced(term_of(n)) for n in numbers)
        if is_discrete:
            k, shapes = point - numbers[-2], list(numbers[:-2])
            return (
                -math.inf
                if not has_stand_in(k) and (k < 0 or k % 1)
                else law.log_density(k, *shapes)
            )
        if any(
            tracing().signs.may_be_negative(each.term) and each < 0 for each in (*shapes, scale)
        ):
            return math.nan
        for positive in (*shapes, scale):
            require(positive, "positive", f"a parameter of {distribution.name}")
        offset, (low, high) = point - loc, law.support
        is_checked = not (offset / scale).is_of_parameters
        if is_checked and ((low == 0 and offset < 0) or (high == 1 and offset > scale)):
            return -math.inf
        return law.log_density(offset / scale, *shapes) - _log(scale)

    arrays = (np.asarray(each, dtype=object) for each in (x, *_bound(distribution, given, named)))
    return as_numpy(settle(np.frompyfunc(cell, len(inputs := list(arrays)), 1)(*inputs)))


def _normal_cdf(real: Any, distribution: Any, x: Any, *given: Any, **named: Any) -> Any:
    from scipy.special import ndtr

    if distribution.name != "norm":
        give_up(f"`{distribution.name}.{real.__name__}` cannot be followed")
    loc, scale = _bound(distribution, given, named)
    chance = ndtr(as_array((x - loc) / scale)[()])
    return np.log(chance) if real.__name__ == "logcdf" else chance


def _shaped(mean: Any, cov: Any) -> tuple[Any, Any]:
    """SciPy takes a number or a vector for a diagonal covariance."""
    cov = np.asarray(cov, dtype=object)
    mean = np.zeros(len(np.atleast_1d(cov))) if mean is None else np.atleast_1d(mean)
    return mean, cov if cov.ndim == 2 else np.diag(np.broadcast_to(cov, len(mean)))


class _Multinormal:
    """A frozen `multivariate_normal`. The real one would factor its covariance at once."""

    def __init__(self, holder: Any, mean: Any = None, cov: Any = 1, allow_singular: Any = False):
        self._holder, (self.mean, self.cov) = holder, _shaped(mean, cov)

    def rvs(self, size: Any = 1, random_state: Any = None) -> Any:
        _draw_from(self._holder, random_state)
        return each_vector(Call.multivariate_normal, size, self.mean, self.cov).squeeze()[()]

    def logpdf(self, x: Any) -> Any:
        if not has_stand_in([x, self.mean, self.cov]):
            return self._holder.logpdf(settle(x), settle(self.mean), settle(self.cov))
        require_symmetric(self.cov, "the covariance")
        points = np.asarray(x, dtype=object)
        deviations = as_array(points[..., None] if len(self.mean) == 1 else points) - self.mean
        form = (deviations @ inverse(self.cov) * deviations).sum(-1)
        constant = len(self.mean) * (_log(2) + _log_pi()) + determinant(self.cov).log()
        return as_array(-(form + constant) / 2).squeeze()[()]

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))


def _multinormal_rvs(
    real: Any, holder: Any, mean: Any = None, cov: Any = 1, size: Any = 1, random_state: Any = None
) -> Any:
    return _Multinormal(holder, mean, cov).rvs(size, random_state)


def _frozen_multinormal_rvs(real: Any, frozen: Any, size: Any = 1, random_state: Any = None) -> Any:
    return _Multinormal(frozen, frozen.mean, frozen.cov).rvs(size, random_state)


def _exponential_of(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given, **named: np.exp(rule(*given, **named))


def patch_scipy(undo: ExitStack) -> None:
    """Until `undo` closes, the methods take stand-ins, and `rvs` draws from the run."""
    from unittest.mock import patch

    import scipy.stats as stats

    def replace(kind: type, name: str, rule: Callable[..., Any], always: bool = False) -> None:
        real = getattr(kind, name)

        @wraps(real)
        def method(self: Any, *given: Any, **named: Any) -> Any:
            is_ours = isinstance(ACTIVE.run, ContinuousRun)
            if is_ours and (always or has_stand_in([*given, *named.values()])):
                return rule(real, self, *given, **named)
            return real(self, *map(settle, given), **{k: settle(v) for k, v in named.items()})

        undo.enter_context(patch.object(kind, name, method))

    def of_multinormal(real: Any, holder: Any, x: Any, *given: Any, **named: Any) -> Any:
        return _Multinormal(holder, *given, **named).logpdf(x)

    def of_frozen(real: Any, frozen: Any, x: Any) -> Any:
        return _Multinormal(frozen, frozen.mean, frozen.cov).logpdf(x)

    multinormal, frozen = type(stats.multivariate_normal), type(stats.multivariate_normal())
    for kind, density, rule, draw in (
        (stats.rv_continuous, "pdf", _log_density, _rvs),
        (stats.rv_discrete, "pmf", _log_density, _rvs),
        (multinormal, "pdf", of_multinormal, _multinormal_rvs),
        (frozen, "pdf", of_frozen, _frozen_multinormal_rvs),
    ):
        replace(kind, f"log{density}", rule)
        replace(kind, density, _exponential_of(rule))
        replace(kind, "rvs", draw, always=True)
    replace(multinormal, "__call__", lambda _, *given, **named: _Multinormal(*given, **named))
    for name in ("cdf", "logcdf"):
        replace(stats.rv_continuous, name, _normal_cdf)
