"""Files become documents. Each format has a reader: a pure function from bytes to entries."""
