from onmt_npmi.systems.tables import *  # noqa: F403
