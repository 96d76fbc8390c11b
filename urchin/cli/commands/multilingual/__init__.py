"""Train for the BabyLM Multilingual track (English, Dutch and Chinese), or score a run on its suite."""
