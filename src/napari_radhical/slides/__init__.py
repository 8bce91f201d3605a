"""Files to pyramids: readers, pixel size and regions."""
