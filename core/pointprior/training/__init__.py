"""Training and fine-tuning. `run.train` is the entry point."""
