"""One package per paper, and the cross-validation that they share."""
