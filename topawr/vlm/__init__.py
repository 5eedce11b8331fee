"""log P(answer | video prefix, question) for every prefix of a video, in one pass."""
