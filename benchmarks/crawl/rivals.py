"""OpusFilter, in an environment of its own, with the configuration that it makes for a corpus by itself."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from benchmarks.crawl.corpora import write_corpus
from onmt_npmi.cleaning.corpus import Corpus
from onmt_npmi.text.lines import read_parallel

SAMPLE_SIZE = 4000  # that it clusters. Its default of 100,000 is slow, since it runs Lingua on each side


def opusfilter_keeps(
    programs: Path, corpus: Corpus, language: str, pairs: Sequence[tuple[str, str]]
) -> np.ndarray:
    """For each of these pairs of the corpus, yes or no. It gives no single score."""
    folder = corpus.source.parent.absolute() / "opusfilter"
    config, chosen = folder / "config.yaml", write_corpus(pairs, folder)
    outputs = [folder / "kept.src", folder / "kept.tgt"]
    if not all(path.exists() for path in outputs):
        options = [
            "--langs",
            language,
            "en",
            "--scripts",
            "Latin",
            "Latin",
            "--sample-size",
            str(SAMPLE_SIZE),
        ]
        autogen = [programs / "opusfilter-autogen", "--files", *corpus.paths, *options]
        subprocess.run([*autogen, "--work-dir", folder, "-o", config], check=True)
        content = yaml.safe_load(config.read_bytes())
        (step,) = content["steps"]
        step["parameters"].update(inputs=list(map(str, chosen.paths)), outputs=list(map(str, outputs)))
        config.write_text(yaml.safe_dump(content), encoding="utf-8")
        subprocess.run([programs / "opusfilter", config], check=True)
    kept = {(source.strip(), target.strip()) for source, target in read_parallel(outputs)}
    return np.array([(source.strip(), target.strip()) in kept for source, target in pairs])
