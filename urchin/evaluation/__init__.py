"""The BabyLM tasks, fine-tuning protocols and aggregates."""
