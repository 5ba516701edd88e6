"""From the user's table to prepared forms."""
