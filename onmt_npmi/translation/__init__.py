"""Raw lines in, translations out: tokenise, search, rerank."""
