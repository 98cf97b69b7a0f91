"""From OpenNMT-py's Namespace to our settings, and back."""

from argparse import Namespace

from onmt_npmi.settings.keys import Frozen, values_of

Options = Frozen | Namespace


def namespace(opt: Options) -> Namespace:
    """The options as the host's code and its checkpoints want them."""
    return opt if isinstance(opt, Namespace) else Namespace(**values_of(opt))
