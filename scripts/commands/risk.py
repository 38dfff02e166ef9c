import click


@click.group()
def risk() -> None:
    """Observe and score lending markets."""
