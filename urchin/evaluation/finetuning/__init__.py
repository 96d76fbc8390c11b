"""Fine-tuning any language model to label texts or words, and the (Super)GLUE tasks."""
