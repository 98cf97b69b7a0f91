"""Which letters stand in words with spaces between them. These are sets for `regex`, in its version 1."""

UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=Complex_Context}]"  # the last: Thai, Khmer and others
)
SPACED_LETTER = rf"[\p{{L}}\p{{M}}--{UNSPACED}]"
