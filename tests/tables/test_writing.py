import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_fair.errors import InputError
from lightning_fair.files import atomic_path, require_replaceable, write_bytes
from lightning_fair.tables import lines, writing

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
TEXT = st.text('ab1-+=@. ,"\t\n\r\xa0\u3000é', max_size=4) | st.none()
NUMBER = st.sampled_from([0.0, -0.0, 1.0, 1e-4, 1e-5, 999999.0, 1e6, 1e16]) | st.none()
COLUMNS = [
    (TEXT, ["str", object, "category", pd.ArrowDtype(pa.string())]),
    (st.floats() | NUMBER, ["float64", "Float64", pd.ArrowDtype(pa.float64())]),
    (st.floats(width=32) | NUMBER, ["float32", "Float32", pd.ArrowDtype(pa.float32())]),
    (st.integers(-(2**63), 2**63 - 1) | st.none(), ["Int64", object, pd.ArrowDtype(pa.int64())]),
    (st.booleans() | st.none(), ["boolean", object, pd.ArrowDtype(pa.bool_())]),
    (st.dates() | st.none(), [object, pd.ArrowDtype(pa.date32())]),
    (st.datetimes() | st.none(), ["datetime64[us]", pd.ArrowDtype(pa.timestamp("us"))]),
    (TEXT | st.floats() | st.integers(), [object]),
]


def written(frame, separator=",", verbatim=False):
    header, blocks = writing.Delimited(separator, verbatim).render(frame)
    return b"".join([header, *blocks]).decode()


@quick
@given(st.data(), st.integers(1, 5), st.sampled_from(",\t"), st.booleans())
def test_arrow_writes_what_pandas_does(data, rows, separator, verbatim):
    def column():
        cells, kinds = data.draw(st.sampled_from(COLUMNS))
        return pd.Series(
            data.draw(st.lists(cells, min_size=rows, max_size=rows)), dtype=data.draw(st.sampled_from(kinds))
        )

    frame = pd.DataFrame({"=a": column(), "b,": column(), "": column()}).iloc[rows // 3 :]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lines, "_BLOCK_ROWS", 2)
        fast = written(frame, separator, verbatim)
        patch.setattr(writing, "find_spec", lambda _: None)
        assert fast == written(frame, separator, verbatim)


@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_numbers_of_every_size_are_written_as_pandas_does(kind):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=20_000) * 10.0 ** rng.integers(-9, 19, 20_000)).astype(kind)
    frame = pd.DataFrame({"value": values, "whole": values.round()})
    assert written(frame) == frame.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_an_earlier_output_is_known_by_its_columns(suffix):
    output = f"memory://outputs/scored.{suffix}"
    kind = writing.format_for(output, verbatim=False)
    with atomic_path(output) as scratch, kind.open(scratch) as append:
        append(kind.render(pd.DataFrame({"a,\nb": [1], "score": [0.5]})))
    require_replaceable(output, "scores", lambda file: kind.column_names(file) == ["a,\nb", "score"])
    write_bytes(output, b"\xff\xfe no table")
    with pytest.raises(InputError, match="is not scores"):
        require_replaceable(output, "scores", lambda file: bool(kind.column_names(file)))


def test_a_formula_is_marked_behind_any_space():
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace() and chr(code) != "\r"]
    formulas = [f"{space}=1+1" for space in ["", *spaces]]
    frame = pd.DataFrame({"note": [*formulas, "", "-1.5", "a=b"], "n": 1})
    cells = [row[0] for row in csv.reader(io.StringIO(written(frame), newline=""))]
    assert cells == ["note", *(f"'{cell}" for cell in formulas), "", "-1.5", "a=b"]
