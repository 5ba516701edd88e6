"""The scores, read and indexed."""
