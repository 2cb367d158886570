"""Plumbing that knows nothing of tissue: errors, files, tables, downloads, the cache and the guard of users' files."""
