"""Propose new values for a block, and accept them by a rule of the ratio

    ρ = π(y) q(y, x) / (π(x) q(x, y)).

Hastings accepts with min(1, ρ) and Barker with ρ / (1 + ρ).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any

from flint import fmpq

from exact_gibbs.algebra.assumptions.domain import Domain
from exact_gibbs.algebra.scalars.balls import sign
from exact_gibbs.algebra.scalars.conversion import Scalar, parameters, read, to_sympy
from exact_gibbs.algebra.scalars.numbers import ONE, ZERO
from exact_gibbs.algebra.scalars.rational_functions import key
from exact_gibbs.errors import AssumptionError, KernelError, suggestion
from exact_gibbs.kernels.kernel import Fixing, Kernel, check_same_space, require_target
from exact_gibbs.kernels.local import read_block, show_block
from exact_gibbs.kernels.supplied import (
    Computed,
    Context,
    Row,
    UserLaw,
    fixed_law,
    positive_contexts,
)
from exact_gibbs.targets.target import Target

RULES = ("hastings", "barker")
PROPOSALS = ("uniform", "gibbs")


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a Metropolis update but its target."""

    block: tuple[int, ...]
    proposal: str | Callable[[Context], Row]
    proposal_reads: tuple[int, ...]
    rule: str
    tie: Scalar
    rounding: fmpq
    notes: tuple[str, ...] = ()
    proposer: Kernel | None = None
    """The kernel behind `proposal`, if there is one."""


def metropolis(
    target: Target,
    *names: Any,
    proposal: Any = None,
    rule: str = "hastings",
    tie: Any = 1,
    reads: Any = None,
    assume: Any = (),
) -> Kernel:
    """A Metropolis–Hastings update of the named variables.

    `proposal` is "uniform" on the block's other values (the default); "gibbs", the conditional
    without the current value (Metropolised Gibbs); a law as for `update`, with `reads`; a matrix
    over the block's values; or a kernel. `rule` is "hastings" or "barker". Under Hastings' rule, a
    move with ratio exactly 1 is accepted with probability `tie`.

    >>> target = Target({"x": [0, 1]}, [1, "w"], assume="w > 1")
    >>> metropolis(target, "x").matrix
    Matrix([
    [  0,         1],
    [1/w, (w - 1)/w]])
    """
    block = read_block(require_target(target), names)
    if rule not in RULES:
        raise KernelError(f"{rule!r} is not an acceptance rule; {suggestion(rule, RULES)}")
    chance, rounding = read(tie)
    if rule == "barker" and chance != 1:
        raise KernelError("Barker's rule accepts a tie with probability 1/2; leave out `tie`")
    domain = target.domain.assuming(assume)
    recipe = Recipe(block, "uniform", (), rule, chance, rounding)
    if isinstance(proposal, str):
        if proposal not in PROPOSALS:
            raise KernelError(f"{proposal!r} is not a proposal; {suggestion(proposal, PROPOSALS)}")
        recipe = replace(recipe, proposal=proposal)
    elif isinstance(proposal, Kernel):
        check_same_space(target.space, proposal.space)
        domain = domain.join(proposal.domain)
        every = tuple(range(len(target.space.names)))
        recipe = replace(recipe, proposal=_kernel_law(proposal, block), proposal_reads=every)
        recipe = replace(recipe, proposer=proposal, notes=proposal.notes)
    elif proposal is not None:
        if not callable(proposal) and not isinstance(proposal, Mapping):
            proposal, reads = _matrix_law(target, block, proposal), target.space.sub(block).names
        own = UserLaw(target, block, proposal, reads, assume, "the proposal")
        domain = own.domain
        recipe = replace(recipe, proposal=own, proposal_reads=own.reads, notes=own.notes)
        recipe = replace(recipe, rounding=rounding + own.rounding)
    domain = domain.requiring([chance, 1 - chance], ["`tie`", "1 - `tie`"].__getitem__)
    kernel = _build(target, domain, recipe)
    if domain.symbols and len(contexts := positive_contexts(target, kernel.reads)) > len(
        kernel.rows
    ):
        kernel.laws(contexts)  # an unsettled min(1, ρ) is reported now
    return kernel


def _matrix_law(target: Target, block: Sequence[int], rows: Any) -> Callable[[Any], Any]:
    own = target.space.sub(block)
    try:
        rows = [list(row) for row in (rows.tolist() if hasattr(rows, "is_Matrix") else rows)]
    except TypeError:
        rows = []
    if len(rows) != own.size or any(len(row) != own.size for row in rows):
        raise KernelError(f"a proposal matrix for this block must be {own.size} by {own.size}")
    values = own.everything().tuples()
    return lambda state: dict(zip(values, rows[own.code(state)]))


def _kernel_law(kernel: Kernel, block: Sequence[int]) -> Callable[[Context], Row]:
    space = kernel.space
    others = [i for i in range(len(space.names)) if i not in block]

    @cache
    def law(context: Context) -> Row:
        here = space.listed([space.pack(context)])
        row = kernel.moves(here[0])
        ends = space.listed(list(row))
        if (ends.project(others) != here.project(others)).any():
            raise KernelError("the proposal changes variables outside the block; name them too")
        return dict(zip(ends.project(block).tolist(), row.values()))

    return law


def _build(target: Target, domain: Domain, recipe: Recipe) -> Computed:
    block, proposal = recipe.block, recipe.proposal
    reads = tuple(sorted(target.blanket(block).union(block, recipe.proposal_reads)))
    own, factors = target.space.sub(block), target.touching(block)
    critical: list[Scalar] = []

    def weight(ranks: Mapping[int, int]) -> Scalar:
        return prod((factor.at(ranks) for factor in factors), start=ONE)

    def moved(ranks: Mapping[int, int], code: int) -> dict[int, int]:
        digits = (code // stride % size for stride, size in zip(own.strides, own.sizes))
        return {**ranks, **dict(zip(block, digits))}

    # Each row asks for those of its block's other values. `lru_cache` could not go to a worker.
    recent: dict[Context, Row] = {}

    def proposed(ranks: Mapping[int, int]) -> Row:
        if not isinstance(proposal, str):
            return proposal(tuple(ranks[i] for i in recipe.proposal_reads))
        if (context := tuple(ranks[i] for i in reads)) not in recent:
            if len(recent) > own.size:
                recent.clear()
            recent[context] = offered(context)
        return recent[context]

    def offered(context: Context) -> Row:
        ranks = dict(zip(reads, context))
        here = own.pack(ranks[i] for i in block)
        others = [code for code in own.everything().codes.tolist() if code != here]
        sizes = [weight(moved(ranks, code)) if proposal == "gibbs" else ONE for code in others]
        total = sum(sizes, ZERO)
        return {code: size / total for code, size in zip(others, sizes) if size}

    def law(context: Context) -> Row:
        ranks = dict(zip(reads, context))
        here, mass = own.pack(ranks[i] for i in block), weight(ranks)
        row: Row = {}
        for code, forth in proposed(ranks).items():
            if code != here and (new_mass := weight(new := moved(ranks, code))):
                if not mass:
                    row[code] = forth
                elif back := forth if proposal == "uniform" else proposed(new).get(here):
                    ratio = new_mass * back / (mass * forth)
                    critical.extend([forth] if recipe.tie == 1 else [forth, ratio - 1])
                    row[code] = forth * _acceptance(ratio, recipe, domain)
        row[here] = 1 - sum(row.values(), ZERO)
        return {code: value for code, value in row.items() if value}

    def rebuild(fixing: Fixing) -> Kernel:
        fixed = replace(recipe, tie=fixing.scalar(recipe.tie))
        if recipe.proposer is not None:
            proposer = fixing.kernel(recipe.proposer)
            fixed = replace(fixed, proposal=_kernel_law(proposer, block), proposer=proposer)
        elif not isinstance(proposal, str):
            fixed = replace(fixed, proposal=fixed_law(proposal, fixing))
        return _build(fixing.target(target), fixing.domain(domain), fixed)

    word = "barker" if recipe.rule == "barker" else "metropolis"
    kernel = Computed(
        base=target,
        domain=domain,
        name=f"{word}({show_block(target, block)})",
        work=fmpq(len(block)),
        rounding=recipe.rounding,
        notes=recipe.notes,
        block=block,
        reads=reads,
        needs_weight=True,
        law=law,
        rebuild=rebuild,
        kind=(proposal, recipe.rule, key(recipe.tie)) if isinstance(proposal, str) else None,
        critical=critical,
        recipe=recipe,
        inner=recipe.proposer,
        truncated=recipe.proposer is not None and recipe.proposer.truncated,
    )
    if kernel.kind is None:
        return kernel
    twin = target.memo.setdefault(kernel.signature, kernel)  # equal updates share their rows
    return replace(kernel, law=twin.law, rows=twin.rows, critical=twin.critical)


def _acceptance(ratio: Scalar, recipe: Recipe, domain: Domain) -> Scalar:
    if recipe.rule == "barker":
        return ratio / (1 + ratio)
    if ratio == 1:
        return recipe.tie
    signs = domain.signs(ratio - 1) if parameters(ratio) else {sign(ratio - 1)}
    if signs >= {-1, 1}:
        shown = to_sympy(ratio)
        raise AssumptionError(
            f"min(1, {shown}) is not settled by the assumptions ({domain}); "
            f'assume "{shown} > 1" or "{shown} < 1", give values, or use rule="barker"'
        )
    return ratio if -1 in signs else ONE
