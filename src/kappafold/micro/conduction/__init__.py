"""Heat conduction and diffusion: the two schemes, their bracket, and the response at every contrast."""
