"""Flax networks, their pretrained weights, and the registry that names them."""
