"""Is it right? Number formats, tolerances, the comparison and its diagnosis."""
