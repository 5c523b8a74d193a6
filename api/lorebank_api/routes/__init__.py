"""The routes, one module a noun. Each has a `router`, which app.py includes."""
