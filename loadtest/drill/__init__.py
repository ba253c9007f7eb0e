"""The fault drill: `python -m loadtest.drill`. Each scenario returns its figures and a verdict."""
