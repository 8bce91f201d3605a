"""What is open in a viewer. Widgets read it; only controllers and the workspace change it."""
