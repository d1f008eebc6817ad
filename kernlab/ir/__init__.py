"""zyx kernel IR: parse, infer types and ranges, prove accesses in bounds, count costs."""
