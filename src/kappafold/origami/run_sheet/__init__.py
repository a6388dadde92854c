"""A laboratory's campaign: a sheet that lists videos or tracker files, and says what each one is."""
