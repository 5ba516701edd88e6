"""The further analyses, one to a file."""
