"""Files in and out: other programs' recordings, and a laboratory's campaign sheet."""
