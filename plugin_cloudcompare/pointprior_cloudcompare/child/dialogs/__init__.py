"""The dialogs of the actions. Their fields, limits and help come from the options models."""
