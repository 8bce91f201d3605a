"""The cascade on the part of a slide that is in view, and estimates of a whole run's time."""
