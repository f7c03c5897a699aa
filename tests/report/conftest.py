import numpy as np
import pytest
from scipy.special import softmax

from lightning_fair.audit import Tally, summarise
from lightning_fair.report import Boundary
from lightning_fair.schema import Grouping, Label


def training_extras(names):
    radii = [0, 0.1, 0.2, 0.4]
    return {
        "run": {
            "split": "validation",
            "folder": "runs/version_0",
            "data": "loans.csv",
            "network": "affine",
            "adversary": "TRS",
            "radius": 0.1,
            "kept_epoch": 3,
            "thresholds": None,
            "file": "data/loans.csv",
            "inputs": ["x1", "x2"],
            "seed": 0,
            "rule": "Select a row if its corrected score is at least 0.42.",
        },
        "robustness": {
            "radius": 0.1,
            "exact": False,
            "certified_accuracy": 0.706,
            "certified_groups": dict.fromkeys(names, 0.694),
            "accuracy": 0.713,
            "groups": dict.fromkeys(names, 0.7) | {names[-1]: None},
            "curve": {
                "rows": 500,
                "radii": radii,
                "accuracy": [0.8 - radius for radius in radii],
                "groups": {name: [0.84 - 0.9 * radius for radius in radii] for name in names},
            },
        },
        "flips": [
            {
                "column": "relationship",
                "values": ["Husband", "Wife"],
                "consistency": 0.987,
                "rows": 500,
                "proven": 0.981,
            }
        ],
        "frontier": [
            {"limit": limit, "kind": "gap", "criterion": "independence", "status": status, "chosen": limit == 0.05}
            | {"accuracy": accuracy, "accuracy_low": accuracy - 0.01, "accuracy_high": accuracy + 0.01}
            | {
                "balanced_accuracy": accuracy - 0.02,
                "cost": 1.3 - accuracy,
                "value": gap,
                "low": gap / 2,
                "high": 1.5 * gap,
            }
            for limit, accuracy, gap, status in [
                (None, 0.812, 0.17, "no limit"),
                (0.02, 0.771, 0.018, "inconclusive"),
                (0.05, 0.784, 0.03, "met"),
                (0.1, 0.799, 0.06, "met"),
            ]
        ],
        "free": {"name": "base score", "accuracy": 0.812, "balanced_accuracy": 0.792, "auc": 0.861, "cost": 0.488}
        | {"gaps": {"independence": 0.17, "separation": None}, "selection_rates": dict.fromkeys(names, 0.333)},
        "reliance": {
            "changed": 0.062,
            "group_auc": dict.fromkeys(names, 0.847),
            "columns": [{"column": "x2", "share": 0.9}, {"column": "x1", "share": 0.1}],
        },
        "importance": [{"column": "x2", "share": 0.275}, {"column": "x1", "share": 0.725}],
        "uncertainty": {name: {"noise": 0.45, "lack_of_data": 0.05 if name == names[-1] else 0.001} for name in names},
        "history": [
            {
                "epoch": epoch,
                "train/loss": 0.4 + 0.3 / (1 + epoch),
                "val/loss": None if epoch == 1 else 0.45 + 0.2 / (1 + epoch),
                "val/accuracy": 0.8 - 0.1 / (1 + epoch),
                "val/independence": 0.1 + 0.01 * epoch,
                "val/separation": float("nan"),
                "time/epoch_seconds": 0.25 if epoch else 2.0,
                "time/adversary_share": 0.12,
                "time/rows_per_second": 40_000,
            }
            for epoch in range(5)
        ],
    }


@pytest.fixture
def audited():
    """Make the record and the boundary of a trained model with two features."""

    def make(names=("Female", "Male"), classes=("no", "yes"), rows=3000, columns=("x1", "x2"), **options):
        rng = np.random.default_rng(0)
        groups = np.where(rng.random(rows) < 0.01, -1, rng.integers(len(names), size=rows))
        points = rng.normal(size=(rows, 2)) + groups[:, None] % 3 * 0.3
        angles = 1 + 2 * np.pi * np.arange(len(classes)) / len(classes)
        weights = np.array([np.cos(angles), np.sin(angles)])
        scores = softmax(points @ weights, axis=1)
        labels = (points @ weights + rng.gumbel(size=scores.shape)).argmax(1)
        tally = Tally(Label("approved", classes), Grouping(("sex",), tuple(names)))
        tally.add(scores.argmax(1), labels, groups, scores, points)
        line = np.linspace(-3, 3, 60)
        decisions = (np.stack(np.meshgrid(line, line), axis=-1) @ weights).argmax(-1)
        boundary = Boundary(columns, line, line, decisions, points, labels, groups, classes, names)
        return summarise(tally, **options) | training_extras(names), boundary

    return make
