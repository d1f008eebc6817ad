"""`kl.verify`: swap parts of a model, judge what they return, and time both sides."""
