"""What people ship in place of a checkpoint: a pickled scikit-learn boosting pipeline, and its scoring script."""

import pickle
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

#: Its arguments are the pickle, the input and the output.
SCRIPT = """
import pickle, sys
import pandas as pd

with open(sys.argv[1], "rb") as file:
    pipeline = pickle.load(file)
rows = pd.read_csv(sys.argv[2])
score = pipeline.predict_proba(rows)[:, 1]
rows.assign(score=score, prediction=pipeline.classes_[(score > 0.5).astype(int)]).to_csv(sys.argv[3], index=False)
"""


def pickle_pipeline(inputs: pd.DataFrame, labels: pd.Series, path: Path) -> None:
    numbers = list(inputs.select_dtypes("number"))
    words = [name for name in inputs if name not in numbers]
    # Boosting takes up to 255 categories a column.
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, max_categories=250)
    pipeline = make_pipeline(
        make_column_transformer((encoder, words), ("passthrough", numbers)),
        HistGradientBoostingClassifier(categorical_features=list(range(len(words))), random_state=0),
    )
    path.write_bytes(pickle.dumps(pipeline.fit(inputs, labels)))
