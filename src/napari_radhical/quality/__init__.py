"""What makes part of a slide unusable, and what shows that it is not what it is said to be."""
