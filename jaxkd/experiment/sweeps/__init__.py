"""Many runs on the same splits, and the tables that compare them."""
