"""One module for each format. Each has `read(files, reading)`, which yields tables of measurements."""
