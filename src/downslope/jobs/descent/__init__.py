"""`descend` and `minimize`: runs that are kept step by step, and explained."""
