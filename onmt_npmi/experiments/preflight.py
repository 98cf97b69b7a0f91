from onmt_npmi.systems.preflight import *  # noqa: F403
