"""From a table or a study to what the graph and the sweep read."""
