"""Scoring raw rows with a trained model."""

from lightning_fair.prediction.tables import predict, predict_file

__all__ = ["predict", "predict_file"]
