"""Compares hand-written derivatives with their loss."""


def check_objective() -> None:
    """Todo."""
