from onmt_npmi.systems.steps import *  # noqa: F403
