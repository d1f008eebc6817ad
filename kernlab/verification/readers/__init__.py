"""One reader for each tool. Each turns a file into `Run` records."""
