"""LSAT: 22,407 US law students, labelled by whether they passed the bar exam.

Wightman, L. F. (1998). LSAC National Longitudinal Bar Passage Study. LSAC Research Report Series.
"""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from lightning_fair.datamodules.base import BaseTabularDataModule
from lightning_fair.datamodules.downloads import RemoteFile
from lightning_fair.datamodules.race import white_or_not
from lightning_fair.errors import require_choice

_NAME = "bar_pass_prediction.csv"
_SOURCES = {
    f"https://storage.googleapis.com/lawschool_dataset/{_NAME}": (
        "c9a1d27b932bd697641c1c848d7e965232910285307e2edeb01c71edaeef11a2"
    ),
    "https://raw.githubusercontent.com/TheRohanVerma/CMPUT622_FairSMOTE_vs_FairClassBal"
    f"/9462529654d17583f0e2c98ccbc04478ae976d67/data/{_NAME}": (
        "76ebfdb0427ce8db038d53fa5943180ac77096bffb8264f000ed21e9f0ec82f2"
    ),
    "https://raw.githubusercontent.com/fedemarchits/ML-Bias-Mitigation"
    f"/2584229a90e8bf76270509bf2d33ff4f8e497477/Notebooks%26Dataset/{_NAME}": (
        "b75568ff25e966b4c19852105e94e8e52475191523bdcfe62df985c690baed38"
    ),
}
#: The file's other columns restate these, give away the label, or are another model's score.
_COLUMNS = ("lsat", "ugpa", "zfygpa", "zgpa", "fam_inc", "fulltime", "tier", "race1", "gender", "pass_bar")


@cache
def _parse(path: Path) -> pd.DataFrame:
    # The copies differ in their other columns, so those are ignored.
    frame = pd.read_csv(path, usecols=lambda name: name in _COLUMNS, dtype={"race1": "category", "gender": "category"})
    return frame.rename(columns={"race1": "race"})


class LSATDataModule(BaseTabularDataModule):
    """The LSAC bar passage data. The positive label is a pass.

    Args:
        sensitive: race, gender, or both as [race, gender].
        features: The input columns, by default lsat and ugpa. Also offered: zfygpa, zgpa, fam_inc, fulltime
            and tier.
        favourable: The label value that people would rather get.
        race_groups: Merge race into white and non-white, or keep the study's five values.
        balance: Give each class, or each label-by-group cell, the same weight in training. 95% of students
            pass, so without this a model passes nearly everyone.
        data_dir: The folder that has lsat/bar_pass_prediction.csv. By default $LIGHTNING_FAIR_DATA, else the
            user's cache.
    """

    file = RemoteFile(f"lsat/{_NAME}", _SOURCES)

    def __init__(
        self,
        sensitive: str | list[str] = "race",
        features: list[str] | None = None,
        *,
        favourable: int = 1,
        race_groups: Literal["white", "study"] = "white",
        balance: Literal["classes", "cells"] | None = "classes",
        data_dir: str | Path | None = None,
        **kwargs: Any,
    ) -> None:
        require_choice("race_groups", race_groups, ("white", "study"))
        super().__init__(
            label="pass_bar",
            sensitive=sensitive,
            positive=1,
            features=["lsat", "ugpa"] if features is None else features,
            favourable=favourable,
            balance=balance,
            **kwargs,
        )
        self.race_groups, self.data_dir = race_groups, data_dir

    def prepare_data(self) -> None:
        self.file.fetch(self.data_dir)

    def load_tables(self) -> pd.DataFrame:
        frame = _parse(self.file.fetch(self.data_dir)).copy()
        return frame.assign(race=white_or_not(frame["race"])) if self.race_groups == "white" else frame
