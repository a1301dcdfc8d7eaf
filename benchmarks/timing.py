"""How a call is timed, and how a row of the table is written."""

import time

BUDGET_SECONDS = 2


def least_time(call, repeats):
    """The least of `repeats` runs, or of up to ten times as many while they are quick."""
    time.sleep(0.2)  # Lets the last library's threads stop spinning.
    times = []
    while len(times) < repeats or (len(times) < 10 * repeats and sum(times) < BUDGET_SECONDS / 2):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        if result is None or sum(times) > BUDGET_SECONDS * repeats:
            break
    return min(times), result


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
