"""From a grey-scale scan to thresholds: its noise, its shading and its levels."""
