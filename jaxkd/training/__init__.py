"""The one step and the one loop, which know no method."""
