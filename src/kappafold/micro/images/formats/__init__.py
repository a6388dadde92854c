"""A reader for each kind of image file. Each gives a `StoredImage`."""
