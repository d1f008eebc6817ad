"""Theme, report blocks, live figures and the code listing. Knows no domain."""
