from tests.networks.zoo import seeded  # noqa: F401
