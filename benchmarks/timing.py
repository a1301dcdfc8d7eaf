"""How a call is timed, and how a row of the table is written."""

import time

TURN_SECONDS, TURN_RUNS = 0.5, 10
BUDGET_SECONDS = 10


def least_times(calls, repeats):
    """Each call's least time and its result, after `repeats` turns each, or fewer if it is long.

    They take turns so that a slow spell of the machine falls on all alike.
    """
    timed = [take_turn(call) for call in calls]
    for n_turns in range(1, repeats):
        for index, (seconds, result) in enumerate(timed):
            if n_turns * seconds < BUDGET_SECONDS:
                timed[index] = min(seconds, take_turn(calls[index])[0]), result
    return timed


def take_turn(call):
    """The least time of one run, or of several while they are quick, and the result."""
    time.sleep(0.2)  # Lets the last library's threads stop spinning.
    times = []
    while len(times) < TURN_RUNS and sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
