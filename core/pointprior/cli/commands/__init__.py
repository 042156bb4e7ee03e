"""One module per command. Each converts its arguments, calls the library and prints the result."""
