import pytest


@pytest.fixture(autouse=True)
def _with_light_portfolio(light_portfolio):
    """These tests fit every estimator hundreds of times."""
