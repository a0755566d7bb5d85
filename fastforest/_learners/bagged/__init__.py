"""What learners that draw rows share: sampling, out-of-bag estimates and warm starts."""
