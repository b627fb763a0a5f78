"""Models of the libraries and frameworks that applications use, a package for each."""
