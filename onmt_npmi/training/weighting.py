"""A run's objective and its schedule, from the options."""

from argparse import Namespace
from typing import Any

from onmt.utils.logging import logger

from onmt_npmi.data.vocabularies import Vocabularies, target_counts
from onmt_npmi.host.models.scorers import Head
from onmt_npmi.objectives import Objective, Settings
from onmt_npmi.objectives.registry import find_objective
from onmt_npmi.objectives.schedule import Schedule, default_start, default_tau


def build_objective(
    opt: Namespace, vocabs: Vocabularies, head: Head, resume: dict[str, Any] | None
) -> Objective:
    kind = find_objective(opt.objective)
    target_tokens = tuple(vocabs["tgt"].ids_to_tokens)
    settings = Settings(
        levels=tuple(opt.weight_levels),
        cap=opt.weight_cap,
        backend=head.backend,
        train_steps=opt.train_steps,
        source_tokens=tuple(vocabs["src"].ids_to_tokens),
        target_tokens=target_tokens,
        target_counts=resume.get("target_counts") if resume else target_counts(opt, target_tokens),
        options={name: getattr(opt, name) for name in kind.options},
    )
    return kind(settings)


def build_schedule(opt: Namespace, objective: Objective, *, origin: int) -> Schedule | None:
    """Writes the defaults into `opt`, so that a run that is made longer keeps its schedule."""
    if objective.default_schedule is None:
        return None
    steps = opt.train_steps - origin
    opt.weight_schedule = opt.weight_schedule or objective.default_schedule
    opt.weight_tau = opt.weight_tau or default_tau(steps)
    opt.weight_start = origin + default_start(steps) if opt.weight_start is None else opt.weight_start
    schedule = Schedule(
        kind=opt.weight_schedule,
        c0=opt.weight_c0,
        r=opt.weight_r,
        tau=opt.weight_tau,
        start=opt.weight_start,
        origin=origin,
    )
    if steps > 0:
        final = schedule(opt.train_steps)
        logger.info(f"Weights follow the {schedule.kind} schedule: c ends at {final:.3f}.")
        if final < (schedule.c0 if schedule.kind == "exponential" else 1) / 10:
            remedy = (
                f"weight_tau {default_tau(steps):g}"
                if schedule.kind == "exponential"
                else "an earlier weight_start"
            )
            logger.warning(
                f"c stays under a tenth of its limit, so this run is nearly plain cross-entropy. Try {remedy}."
            )
    return schedule
