"""Waudby-Smith and Ramdas's capital process, one unit at a time, as a check on the array code."""

import math


def peak_wealth(losses, risk, delta):
    wealth = peak = 1.0
    total, squares = 0.5, 0.25
    for seen, loss in enumerate(losses, 1):
        variance = squares / seen
        stake = min(1, math.sqrt(2 * math.log(1 / delta) / (len(losses) * variance)))
        wealth *= 1 - stake * (loss - risk)
        peak = max(peak, wealth)
        total += loss
        squares += (loss - total / (seen + 1)) ** 2
    return peak
