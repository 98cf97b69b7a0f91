"""Keys that are valid, but that this run has no use for. One config may serve several objectives."""

from collections.abc import Collection

from onmt_npmi.log import logger
from onmt_npmi.objectives.registry import OBJECTIVES, find_objective
from onmt_npmi.settings.flags import LM_SHAPE_KEYS, WEIGHT_KEYS
from onmt_npmi.settings.training import TrainingSettings

_SCHEDULE_KEYS = {"exponential": {"weight_c0", "weight_r", "weight_tau"}, "step": {"weight_start"}}


def warn_of_idle_keys(opt: TrainingSettings, given: Collection[str]) -> None:
    kind = find_objective(opt.objective)
    idle = WEIGHT_KEYS.keys() - kind.options.keys()
    if kind.default_schedule:
        idle -= {
            "weight_schedule",
            "weight_levels",
            *_SCHEDULE_KEYS[opt.weight_schedule or kind.default_schedule],
        }
    if opt.objective == "npmi":
        idle -= {"weight_cap"}
    if opt.objective not in OBJECTIVES:  # a user's objective may read these
        idle -= {"weight_cap", "weight_levels"}
    if not kind.language_models:
        idle |= {*LM_SHAPE_KEYS, "lm_from", "lm_frozen"}
    if opt.bt_regime != "block":
        idle |= {"bt_block_steps", "bt_block_passes"}
    if not any(corpus.get("synthetic") for corpus in opt.data.values()):
        idle |= {"bt_tag"}
    if named := sorted(idle.intersection(given)):
        logger.warning(
            f"Not used by this run (objective {opt.objective}, bt_regime {opt.bt_regime}): {', '.join(named)}."
        )
