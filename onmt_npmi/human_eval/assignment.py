"""Which documents are rated, and by whom."""

import random
from collections import Counter
from itertools import zip_longest

from onmt_npmi.human_eval.material import Document
from onmt_npmi.human_eval.ratings import grouped


def shuffle_over_domains(documents: list[Document], rng: random.Random) -> list[Document]:
    """A random order in which the domains take turns, so that every prefix is a balanced sample."""
    domains = grouped(rng.sample(documents, len(documents)), lambda document: document[0].domain)
    return [document for turn in zip_longest(*domains.values()) for document in turn if document]


def assign(documents: list[Document], raters: int, readings: int, rng: random.Random) -> list[list[Document]]:
    """Share `readings` of the documents among the raters; the first documents get any that are left over.

    Within a domain, two raters' numbers of documents differ by at most one. Subject to that, the longest
    document goes to whoever has the fewest sentences. Shared documents go first, so that they reach everyone.
    """
    each, left_over = divmod(readings, len(documents))
    queue = [(each + (index < left_over), document) for index, document in enumerate(documents)]
    queue.sort(key=lambda entry: (entry[0], len(entry[1])), reverse=True)

    tasks: list[list[Document]] = [[] for _ in range(raters)]
    sentences = [0] * raters
    in_domain: Counter[tuple[int, str | None]] = Counter()
    for readers, document in queue:
        domain = document[0].domain
        ranking = sorted((in_domain[r, domain], sentences[r], rng.random(), r) for r in range(raters))
        for *_, rater in ranking[:readers]:
            tasks[rater].append(document)
            sentences[rater] += len(document)
            in_domain[rater, domain] += 1
    return tasks
