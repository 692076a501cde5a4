"""Independent component analysis, for mixes without delays."""
