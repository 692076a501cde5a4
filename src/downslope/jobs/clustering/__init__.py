"""`downslope.cluster`, from a table or texts to named clusters."""
