"""What callers send and get back. The HTTP API speaks these same models."""
