from onmt_npmi.systems.training import *  # noqa: F403
