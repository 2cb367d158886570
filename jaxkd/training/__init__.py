"""One step, one loop, and the phases that an experiment is made of."""
