"""The commands. `--help` imports them all, so they import the engine only when they run."""
