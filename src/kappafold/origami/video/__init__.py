"""From a video to a recording, and from a recording to a video."""
