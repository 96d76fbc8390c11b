"""Tasks and suites for any language model, their result cache and table, word surprisal, and fine-tuning."""
