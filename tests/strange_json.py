"""Damage that leaves JSON valid, and so gets past the parser to a reader's own code."""

import json
from collections import defaultdict

VALUES = [None, -1, 0, 1e308, 10**30, "", "x", "nan", "\ud800", [], {}, [None], [0, 0, 0], True, 1.5]


def with_a_strange_value(text, rng):
    """Each kind of field is as likely as any other to get it, in one record or in all."""
    document, places = json.loads(text), defaultdict(list)

    def walk(value, path):
        if isinstance(value, dict | list):
            for key in value if isinstance(value, dict) else range(len(value)):
                places[path, key if isinstance(key, str) else None].append((value, key))
                walk(value[key], (*path, key) if isinstance(key, str) else path)

    walk(document, ())
    alike, strange = rng.choice(list(places.values())), rng.choice(VALUES)
    for owner, key in rng.choice([alike, [rng.choice(alike)]]):
        owner[key] = strange
    return json.dumps(document)
