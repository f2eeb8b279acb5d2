# SPDX-License-Identifier: GPL-2.0-or-later
"""Made-up recordings whose true shares are known, for judging intervals."""
import json
import math
from typing import NamedTuple

from .sessions import Image, Session, event

APP = Image("/opt/app", {"hot": (0x100, 16), "rest": (0x200, 16)})
RATE = 1000


class Process(NamedTuple):
    """`hot` has one share in bursts and another between them. Both last a random time."""
    seconds: int
    burst_seconds: float
    calm_seconds: float
    burst_share: float
    calm_share: float

    def truth(self):
        bursting = self.burst_seconds / (self.burst_seconds + self.calm_seconds)
        return 100 * (bursting * self.burst_share + (1 - bursting) * self.calm_share)

    def counts(self, random):
        """The samples of `hot` in each second."""
        means = {True: self.burst_seconds, False: self.calm_seconds}
        bursting = random.random() < self.burst_seconds / sum(means.values())
        left = random.expovariate(1 / means[bursting])
        for _ in range(self.seconds):
            share, rest = 0, 1
            while rest > 0:
                step = min(rest, left)
                share += step * (self.burst_share if bursting else self.calm_share)
                rest, left = rest - step, left - step
                if left <= 0:
                    bursting = not bursting
                    left = random.expovariate(1 / means[bursting])
            yield binomial(random, RATE, share)


def binomial(random, trials, chance):
    """Normal where that is close, and else exact, by skipping from one success to the next."""
    variance = trials * chance * (1 - chance)
    if variance > 40:
        return round(random.gauss(trials * chance, math.sqrt(variance)))
    successes = position = 0
    while (position := position + 1 + int(math.log(1 - random.random()) /
                                          math.log(1 - chance))) <= trials:
        successes += 1
    return successes


def session_of(runs):
    """Each run is a column, as if it had a CPU of its own, so one report judges them all."""
    session = Session(APP, events=[event(count=1)])
    for second in zip(*runs):
        for cpu, hot in enumerate(second):
            for name, samples in ("hot", hot), ("rest", RATE - hot):
                if samples:
                    session.add(samples, APP.at(name), cpu=cpu)
        session.tick()
    return session


def coverage(report, truth):
    """The percentage of the columns of a JSON report whose interval for `hot` holds the truth."""
    row, = [row for row in json.loads(report)["rows"] if row["symbol"] == "hot"]
    intervals = [count["interval"] for count in row["counts"]]
    return 100 * sum(low <= truth <= high for low, high in intervals) / len(intervals)
