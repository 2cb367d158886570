"""Whole slides: reading them, finding their tissue, cutting tiles from them and mapping them."""
