"""Tables, charts and pictures of a judged comparison, for pages and exports alike."""
