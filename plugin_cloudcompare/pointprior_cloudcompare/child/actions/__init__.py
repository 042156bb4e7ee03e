"""What each action does, given its options from a script or a dialog.

An action returns the job's result: `summary` lines and `notes` for the console and, if it changes the clouds, an entry
for each cloud in `changes` (None if that cloud is unchanged) and in `reports`.
"""
