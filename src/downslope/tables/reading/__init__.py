"""From files to typed blocks: a survey of the first rows, then one parse."""
