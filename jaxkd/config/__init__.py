"""Config keys, their limits, and loading them."""

from jaxkd.config.defaults import defaults
from jaxkd.config.loading import load_config

__all__ = ["defaults", "load_config"]
