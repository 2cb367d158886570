"""From files to batches: sources, decoding, splits, stain and the views that training sees."""
