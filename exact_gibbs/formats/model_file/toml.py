"""Model files in TOML: the target. Their kernels are read in `toml_kernels`."""

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

from exact_gibbs import limits
from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.numbers import EXACT_DIGITS, allow_digits
from exact_gibbs.errors import FileError, FormulaError, TooLargeError, suggestion
from exact_gibbs.formats.model_file import schema
from exact_gibbs.formats.model_file.schema import checked, show
from exact_gibbs.formats.model_file.toml_kernels import Planner
from exact_gibbs.formats.networks.declarations import Formulas, assumptions_on, declare
from exact_gibbs.formats.networks.network import check_tables, check_variables
from exact_gibbs.formats.sheets.cells import checked_size
from exact_gibbs.formats.source import (
    Contents,
    Options,
    Recipes,
    Setting,
    check_limit,
    located,
    read_text,
)
from exact_gibbs.formats.states import by_state
from exact_gibbs.targets import models
from exact_gibbs.targets.functions import is_formula, scope
from exact_gibbs.targets.space import Space
from exact_gibbs.targets.target import Target

_MODELS: dict[str, tuple[type[schema.Keys], Callable[..., Target]]] = {
    "two_spins": (schema.TwoSpins, models.two_spins),
    "ising": (schema.Ising, models.ising),
    "potts": (schema.Potts, models.potts),
    "hard_core": (schema.HardCore, models.hard_core),
    "colourings": (schema.Colourings, models.colourings),
}
_GRAPHS: dict[str, Callable[..., Any]] = {
    "ring": models.ring,
    "path": models.path,
    "complete": models.complete,
    "grid": models.grid,
    "torus": partial(models.grid, torus=True),
    "edges": list,
}
_DOTTED = re.compile(r"""(?<![\w-])(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+') *+\.\s*+){32}""")
_LONGEST_INTEGER = 100_000  # Python reads integers in quadratic time


def read(path: Path, options: Options) -> Contents:
    file = checked(schema.File, _parse(read_text(path, limits.MODEL_BYTES)))
    for key in ("assume", "parameters", "factors", "weight"):
        if key in (file.variables or ()) and (key != "weight" or not (file.weight or file.factors)):
            raise FileError(f"variables.{key}: move this key above [variables]")
    names = [file.parameters] if isinstance(file.parameters, str) else file.parameters
    check_limit(len(names), limits.PARAMETERS, "parameters")
    with located("assume"):
        for text in [file.assume] if isinstance(file.assume, str) else file.assume:
            with suppress(FormulaError):  # the domain says better what is wrong with it
                checked_size(re.sub("[,;]", " and ", text))
        domain = declare(Domain().assuming(file.assume), names)
    contents = _read_target(file, domain, path, options)
    if target := contents.target:
        if clash := domain.symbols.keys() & target.space.positions.keys():
            raise FileError(f"{min(clash)} is a variable, so it cannot be declared a parameter")
        domain = domain.join(target.domain)
    if not file.kernels and file.parts:
        raise FileError("parts: no kernel uses them; add a table such as [kernels.sweep]")

    def plan(setting: Setting) -> Recipes:
        return Planner(file, target, domain, path.parent, options.normalize, setting).recipes()

    return Contents(target, contents.notes, plan if file.kernels else None, domain, file.evidence)


def _parse(text: str) -> dict[str, Any]:
    longest = max(map(len, re.findall(r"(?<!\w)\w{4000,}", text)), default=0)
    check_limit(longest, _LONGEST_INTEGER, "digits in a number", "round it")
    allow_digits(5 * longest)
    try:
        if _DOTTED.search(text):  # tomllib takes quadratic time and memory on a long dotted key
            raise RecursionError
        return tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1].strip() if found else ""
        hint = '; put a formula or fraction in quotes, as in "1/2"' * bool(
            re.search("=.*[*/+]", line)
        )
        if re.match(r"[^\"'=]*[^\x00-\x7f][^=]*=", line):
            hint = '; put a name with accents in quotes, as in "é" = [0, 1]'
        raise FileError(
            f"it is not TOML: {error}{f' in {line!r:.80}' * bool(line)}{hint}"
        ) from None
    except ArithmeticError:
        raise TooLargeError("a number has an exponent past the limit; rescale it") from None
    except RecursionError:
        raise TooLargeError("its keys or lists are nested too deeply; flatten them") from None


def _read_target(file: schema.File, domain: Domain, path: Path, options: Options) -> Contents:
    ways = [key for key in ("variables", "model", "target") if getattr(file, key) is not None]
    ways += ["--target"] * (options.target is not None)
    if len(ways) > 1:
        raise FileError(f"both {ways[0]} and {ways[1]} give the target; keep one")
    if file.variables is not None:
        return Contents(_from_factors(file, file.variables, domain))
    if file.weight is not None or file.factors or not (ways or file.kernels):
        raise FileError(
            "variables: this key is missing; add [variables] with lines such as x = [1, -1]"
            if not ways
            else f"weight and factors go with [variables], not with {ways[0]}"
        )
    if file.model is not None:
        return Contents(_from_name(file.model, domain))
    if file.target is None:
        return Contents(options.target)
    with located(f"target: {file.target}"):
        if ".toml" in Path(file.target).name.lower():
            raise FileError("a model file cannot name another; pass that one as --target")
        contents = options.include(path.parent / file.target, options._replace(is_target=True))
        if contents.target is None:
            raise FileError("it is a transition matrix; name a network or a table")
    return contents


def _values(name: str, given: Any) -> Any:
    if isinstance(given, dict):
        ends = checked(schema.Range, given, f"variables.{name}")
        check_variables([ends.to - ends.start + 1])
        return range(ends.start, ends.to + 1)
    with located(f"variables.{name}"):
        if not isinstance(given, list) or not all(
            isinstance(v, int | str | Decimal) for v in given
        ):
            raise FileError(
                "expected a list of numbers or labels, or a range such as {from = 0, to = 9}, "
                f"not {show(given)}"
            )
        return [_short(value) if isinstance(value, Decimal) else value for value in given]


def _short(value: Decimal) -> float:
    """A float that stands for the decimal exactly."""
    if not value.is_finite() or Decimal(f"{float(value):.{EXACT_DIGITS}g}") != value:
        raise FileError(
            f"{show(value)} is not a decimal of {EXACT_DIGITS} digits; put it in quotes"
        )
    return float(value)


def _from_factors(file: schema.File, given: dict[str, Any], domain: Domain) -> Target:
    variables = {name: _values(name, values) for name, values in given.items()}
    check_variables([len(values) for values in variables.values()])
    with located("variables"):
        space = Space.of(variables)
    formulas = Formulas(space, domain, set())
    with located("weight"):
        weight = _read_weight(space, formulas.read(file.weight))
    factors = []
    for i, table in enumerate(file.factors, 1):
        factor = checked(schema.Factor, table, f"factors[{i}]")
        with located(f"factors[{i}]"):
            own, block = formulas.read(factor.weight), space.variables(factor.variables)
            if not block and not is_formula(own):
                raise FileError('a list or table needs its variables, as in variables = ["x", "y"]')
            block = block or (scope(space, own) if isinstance(factor.weight, str) else ())
            factors.append((block, _read_weight(space.sub(block), own)))
    check_tables(space, (block for block, own in factors if not isinstance(own, dict)))
    named = [(space.sub(block).names, own) for block, own in factors]
    with located(
        " or ".join(key for key in ("weight", "factors") if getattr(file, key)) or "weight"
    ):
        assume = assumptions_on(domain, formulas.used)
        return Target(variables, weight, factors=named, assume=assume)


def _read_weight(space: Space, weight: Any) -> Any:
    return by_state(space, weight) if isinstance(weight, dict) else weight


def _from_name(table: dict[str, Any], domain: Domain) -> Target:
    if (name := str(table.get("name", ""))) not in _MODELS:
        raise FileError(f"model.name: {name!r:.60} is not a model; {suggestion(name, _MODELS)}")
    keys, build = _MODELS[name]
    given = checked(keys, table, "model").model_dump(exclude={"name"}, exclude_none=True)
    graphs = {key: given.pop(key) for key in _GRAPHS if key in given}
    default = {"two_spins": "r", "ising": "beta", "potts": "beta"}.get(name)
    implied = [default] if default and not table.keys() & {default, "agreement", "up"} else []
    formulas = Formulas(Space((), ()), declare(domain, implied), set(implied))
    for key, value in given.items():
        with located(f"model.{key}"):
            given[key] = formulas.read(value)
    with located("model"):
        if name != "two_spins":
            given["graph"] = _graph(graphs, given.get("colours", 2))
        if name != "colourings":
            given["assume"] = assumptions_on(domain, formulas.used)
        return build(**given)


def _graph(graphs: dict[str, Any], colours: int) -> Any:
    if len(graphs) != 1:
        raise FileError(f"give the graph by exactly one of {', '.join(_GRAPHS)}, as in ring = 8")
    ((kind, size),) = graphs.items()
    arguments = size if kind in ("grid", "torus") else [size]
    nodes = len({node for edge in size for node in edge}) if kind == "edges" else prod(arguments)
    check_limit(nodes, limits.FILE_VARIABLES, "variables")
    check_limit(colours**2, limits.FILE_VALUES, "pairs of colours")
    check_limit(nodes * colours, limits.FILE_VALUES, "values of variables")
    check_limit(nodes**2 // 2 * (kind == "complete"), limits.FILE_VALUES, "edges")
    return _GRAPHS[kind](*arguments)
