"""Entry points: the only place that reads the environment and wires the rest."""
