"""The tokens of Moses' `tokenizer.perl`, in which the paper's data and BLEU are defined."""

import re
from collections.abc import Callable

# Moses splits off a line's last full stop even after an abbreviation ("U.S."), and sacremoses does not.
_LAST_FULL_STOP = re.compile(r"(?<=[^\s.])\.$")


def moses_tokenizer(language: str) -> Callable[[str], str]:
    from sacremoses import MosesTokenizer  # compiles large patterns as it loads

    moses = MosesTokenizer(language)
    return lambda line: _LAST_FULL_STOP.sub(" .", moses.tokenize(line, return_str=True))
