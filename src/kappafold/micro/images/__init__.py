"""Reading, segmenting and generating images."""
