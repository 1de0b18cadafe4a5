from harness.truth.simulation import simulator


def simulated_cases(problem, seed, count, **observing):
    return map(simulator(problem, seed, **observing).case, range(count))
