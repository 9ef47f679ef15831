"""Tables, heat maps and the report."""
