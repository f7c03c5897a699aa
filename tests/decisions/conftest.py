from tests.training.cases import isolated  # noqa: F401
