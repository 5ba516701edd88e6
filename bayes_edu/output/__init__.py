"""Tables, figures, reports and saved fits."""
