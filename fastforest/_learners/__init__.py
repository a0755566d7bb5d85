"""One folder for each learner, and two for what several share."""
