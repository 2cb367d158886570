"""Convolutions for training, rewritten as what XLA does quickly on a CPU: matrix products, gathers and plain loops.

`held` (an optimisation barrier) stands wherever fusing two operations would stop XLA from vectorising them.
"""
