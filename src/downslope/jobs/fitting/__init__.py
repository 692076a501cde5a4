"""`fit`: from options to a problem, then a learner, its validation and its notes."""
