"""Everything that touches OpenNMT-py. No other folder imports `onmt`."""

import warnings

# OpenNMT-py's calls of torch.cuda.amp are nothing that a user can mend.
warnings.filterwarnings("ignore", category=FutureWarning, module=r"onmt\.")
