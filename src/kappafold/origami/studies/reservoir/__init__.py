"""How well a recording computes with its drive: NARMA, memory and information processing capacity."""
