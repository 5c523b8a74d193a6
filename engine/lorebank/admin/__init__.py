"""Work on a whole installation, with no engine open: backup, restore and diagnosis."""
