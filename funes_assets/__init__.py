"""The write side: reading transcripts, redacting, embedding, the secrets gate and publishing."""
