"""The half of the CloudCompare plugin that runs in the engine: the actions and their dialogs."""
