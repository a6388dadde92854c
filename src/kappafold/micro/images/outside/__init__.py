"""Finding what lies outside the sample: a frame, a caption bar, or the surround of a core."""
