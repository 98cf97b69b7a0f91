from onmt_npmi.systems.results import *  # noqa: F403
from onmt_npmi.systems.steps import read_scores as read_scores
