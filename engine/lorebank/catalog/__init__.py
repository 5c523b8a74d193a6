"""What a bank holds, to list, read, change and delete."""
