"""The page of `jaxkd label`, and its server."""
