"""One module for each command. Each has `add_arguments(parser)` and `main(options)`, which gives the exit status."""
