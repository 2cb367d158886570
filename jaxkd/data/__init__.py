"""Where tiles come from, which side of a split each is on, and the rule on leaks."""
