"""Whole-model checks: other tools' reports, and runs of `kl.verify`."""
