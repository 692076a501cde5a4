"""From typed blocks to what a learner is given, the same in fitting and predicting."""
