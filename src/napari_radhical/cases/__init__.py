"""One patient's four markers: their slides, their results and the pathologist's entries."""
