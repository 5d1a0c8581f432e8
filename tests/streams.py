"""Seeded streams for property tests."""

import random

from hypothesis import settings

seeded = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def drifting(seed, n_windows=8, n_items=12, sizes=(1, 3, 10, 40, 90)):
    """Uneven windows of noisy patterns, whose popularity keeps changing."""
    rng = random.Random(seed)
    items = [f"i{k}" for k in range(n_items)]
    patterns = [rng.sample(items, rng.randint(1, 4)) for _ in range(8)]
    windows = []
    for _ in range(n_windows):
        if not windows or rng.random() < 0.5:
            popularity = [rng.random() ** 4 for _ in patterns]
            noise = rng.sample(items, rng.randint(1, n_items))
        windows.append(
            [
                [item for item in pattern if rng.random() < 0.85]
                + rng.choices(noise, k=rng.choice([0, 0, 1, 2]))
                for pattern in rng.choices(patterns, popularity, k=rng.choice(sizes))
            ]
        )
    return windows


def spelled(text):
    """`"ab*2 c"` as two transactions {a, b} and one {c}."""
    words = (word.partition("*") for word in text.split())
    return [list(items) for items, _, times in words for _ in range(int(times or 1))]
