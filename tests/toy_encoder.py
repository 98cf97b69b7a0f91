import zlib

import torch


class ToyEncoder:
    """In place of a SentenceTransformer: a word and its translation have the same vector."""

    device = torch.device("cpu")

    def __init__(self, translation):
        self.translation, self.encoded = translation, []

    def tokenizer(self, texts, truncation):
        return {"input_ids": [["<s>", *text.split(), "</s>"] for text in texts]}

    def encode(self, texts, **options):
        self.encoded += texts
        rows = self.tokenizer(texts, True)["input_ids"]
        width = max(map(len, rows))
        for row in rows:
            tokens = torch.stack([self.vector(word) for word in row + ["<pad>"] * (width - len(row))])
            mask = torch.arange(width) < len(row)
            yield {
                "token_embeddings": tokens,
                "attention_mask": mask,
                "sentence_embedding": tokens[mask].sum(0),
            }

    def vector(self, word):
        seed = zlib.crc32(self.translation.get(word, word).encode())
        return torch.randn(64, generator=torch.Generator().manual_seed(seed))
