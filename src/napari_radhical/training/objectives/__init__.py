"""For each method, the targets that its networks learn and the loss on a batch."""
