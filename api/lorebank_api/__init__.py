"""`memory-api`: the HTTP API and the command line."""
