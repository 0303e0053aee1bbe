"""How much of the user's data the command looks at."""

FEWEST_SAMPLES = 64
MOST_SAMPLES = 10_000
SECONDS = 3
FIRST_BATCHES = 32
