"""The one reader of lines, corpora, test sets and spreadsheets."""
