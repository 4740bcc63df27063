"""The embedder and the reranker: finding their files, converting them once, and running them."""
