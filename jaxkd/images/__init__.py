"""Pixels in, pixels out: decoding, resizing, scale, stain, glass and ink, and training's views."""
