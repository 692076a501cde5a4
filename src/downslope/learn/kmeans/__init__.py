"""k-means: minimise Σ w ‖x - nearest centre‖²."""
