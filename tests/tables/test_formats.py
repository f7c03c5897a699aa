import gzip
import io
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lightning_fair.errors import InputError
from lightning_fair.files import write_bytes
from lightning_fair.schema.fitting import fit_features
from lightning_fair.tables import as_frame, cells, parquet, read_batches, read_table, sizes, unpacking

PEOPLE = pd.DataFrame({"age": [34, 41, 29, 50], "sex": ["F", "F", "M", "M"], "hired": ["yes", "no", "yes", "no"]})
CSV = PEOPLE.to_csv(index=False).encode()


def assert_people(frame):
    assert frame.to_dict("list") == PEOPLE.to_dict("list")


def streamed(source, columns=("sex",), **options):
    return pd.concat(read_batches(source, columns, **options))


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def compress_with_arrow(path):
    with pa.output_stream(path) as stream:
        stream.write(CSV)


def write_arrow_stream(path):
    table = pa.table(PEOPLE)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write(table)


WRITERS = {
    **dict.fromkeys(
        ["csv.gz", "csv.bz2", "csv.xz", "zip", "csv.zip", "tar", "tar.gz"],
        lambda path: PEOPLE.to_csv(path, index=False),
    ),
    **dict.fromkeys(["csv.zst", "csv.lz4"], compress_with_arrow),
    **dict.fromkeys(["parquet.gzip", "00000_0"], PEOPLE.to_parquet),
    "parquet.gz": lambda path: path.write_bytes(gzip.compress(PEOPLE.to_parquet())),
    "ZIP": lambda path: zipped(
        path, {"a/": "", "a/people.parquet": PEOPLE.to_parquet(), "__MACOSX/._people.parquet": "x"}
    ),
    "feather": PEOPLE.to_feather,
    "arrow": write_arrow_stream,
    "jsonl": lambda path: PEOPLE.to_json(path, orient="records", lines=True),
    "jsonl.gz": lambda path: PEOPLE.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("suffix", WRITERS)
def test_each_format_gives_the_same_table(tmp_path, suffix, as_text):
    path = tmp_path / f"people.{suffix}"
    WRITERS[suffix](path)
    assert_people(read_table(path, ["sex"], as_text=as_text).astype({"age": int}))


def test_a_table_at_an_address():
    write_bytes("memory://tables/people.csv.gz", gzip.compress(CSV))
    assert_people(read_table("memory://tables/people.csv.gz", ["sex"]))
    with pytest.raises(InputError, match="Cannot read memory://tables/absent"):
        read_table("memory://tables/absent.csv", ["sex"])


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "zip", "tar.gz", "csv.zst", "feather", "jsonl"])
def test_a_file_that_is_cut_short_is_a_stop(tmp_path, suffix):
    path = tmp_path / f"people.{suffix}"
    WRITERS[suffix](path)
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=rf"{path.name}.*(cannot be unpacked|not a readable|line 4)"):
        read_table(path, ["sex"])


def test_an_archive_must_hold_one_file(tmp_path):
    with pytest.raises(InputError, match=r"2 files: 'train\.csv', 'test\.csv'"):
        read_table(zipped(tmp_path / "both.zip", {"train.csv": CSV, "test.csv": CSV}), ["sex"])


@pytest.mark.parametrize("name", ["many.csv.gz", "many.zip", "many.xlsx"])
def test_the_size_limit_is_on_what_a_file_expands_to(tmp_path, monkeypatch, name):
    many, path = pd.concat([PEOPLE] * 500), tmp_path / name
    (many.to_excel if name.endswith("xlsx") else many.to_csv)(path, index=False)
    monkeypatch.setattr(unpacking, "_TRUSTED_BYTES", 100)
    assert len(read_table(path, ["sex"])) == 2000
    monkeypatch.setattr(sizes, "MAX_FILE_BYTES", path.stat().st_size)
    with pytest.raises(InputError, match="once it is unpacked"):
        read_table(path, ["sex"])


@pytest.mark.parametrize("name", ["x.arff", "x.xlsb", "x.sas7bdat", "x.arff.gz"])
def test_formats_that_are_not_read_are_refused_by_name(tmp_path, name):
    PEOPLE.to_csv(tmp_path / name)
    with pytest.raises(InputError, match=rf"\.{name.split('.')[1]} files are not read"):
        read_table(tmp_path / name, ["sex"])


def test_a_strict_workbook_is_refused_by_name(tmp_path):
    PEOPLE.to_excel(book := io.BytesIO(), index=False)
    usual, strict = b"schemas.openxmlformats.org/officeDocument/2006", b"purl.oclc.org/ooxml/officeDocument"
    with zipfile.ZipFile(book) as parts:
        members = {name: parts.read(name).replace(usual, strict) for name in parts.namelist()}
    with pytest.raises(InputError, match="Strict Open XML"):
        read_table(zipped(tmp_path / "strict.xlsx", members), ["sex"])


class LikePolars:
    """Exports what polars does: text as views, and categories with unsigned codes."""

    def __arrow_c_stream__(self, requested_schema=None):
        sex = pa.DictionaryArray.from_arrays(
            pa.array([0, 0, 1, 1], pa.uint32()), pa.array(["F", "M"], pa.string_view())
        )
        columns = {"age": PEOPLE["age"], "sex": sex, "hired": pa.array(PEOPLE["hired"].tolist(), pa.string_view())}
        return pa.table(columns).__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("source", [pa.table(PEOPLE), pa.record_batch(PEOPLE.to_dict("list")), LikePolars()])
def test_frames_of_other_libraries(source, as_text):
    assert_people(read_table(source, ["sex"], as_text=as_text))


def test_views_inside_lists_and_records():
    kind = pa.large_list(pa.struct({"job": pa.string_view()}))
    assert list(as_frame(pa.table({"past": pa.array([[{"job": "cook"}]], kind)}))["past"][0]) == [{"job": "cook"}]


@pytest.mark.parametrize("source", [[1, 2], PEOPLE["age"], PEOPLE.to_numpy(), None])
def test_what_is_no_table_is_named(source):
    with pytest.raises(InputError, match=f"not a {type(source).__name__}"):
        as_frame(source)


INDEXES = {
    "range": pd.RangeIndex(100, 108, 2, name="case"),
    "values": pd.Index([100, 102, 104, 106], name="case"),
    "levels": pd.MultiIndex.from_arrays([[100, 102, 104, 106], [7, 1, 7, 3]], names=["case", None]),
}


@pytest.mark.parametrize("route", ["frame", "arrow", "file", "feather", "batches"])
@pytest.mark.parametrize("index", INDEXES)
def test_a_named_index_is_a_marked_column(tmp_path, monkeypatch, index, route):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 3)
    source = PEOPLE.set_axis(INDEXES[index])
    source.to_parquet(tmp_path / "a.parquet")
    source.to_feather(tmp_path / "a.feather")
    sources = {
        "frame": source,
        "arrow": pa.table(source),
        "file": tmp_path / "a.parquet",
        "feather": tmp_path / "a.feather",
    }
    frame = streamed(tmp_path, ["case"]) if route == "batches" else read_table(sources[route], ["case"])
    assert frame["case"].tolist() == [100, 102, 104, 106]
    assert_people(frame.drop(columns=[*frame.attrs[cells.INDEX]]))


def test_a_range_that_no_longer_fits_the_rows_is_not_used(tmp_path):
    pq.write_table(pa.table(PEOPLE.set_axis(INDEXES["range"])).slice(1), tmp_path / "a.parquet")
    assert list(streamed(tmp_path)) == list(PEOPLE)


@pytest.mark.parametrize("name", ["__null_dask_index__", "__index_level_1__"])
def test_an_unnamed_index_is_no_input_but_stays_for_models_that_use_it(tmp_path, name):
    source = PEOPLE.assign(**{name: [0, 1, 0, 1]})
    source.to_parquet(tmp_path / "a.parquet")
    for frame in (read_table(source, ["sex"]), read_table(tmp_path / "a.parquet", ["sex"]), streamed(tmp_path)):
        assert frame[name].tolist() == [0, 1, 0, 1]
        assert name in fit_features(frame).left_out


@pytest.fixture
def parts(tmp_path):
    PEOPLE.to_parquet(tmp_path / "table" / "data", partition_cols=["sex"])
    return tmp_path / "table" / "data"


@pytest.mark.parametrize("named", ["", "table", "table/data", "table/data/sex=F"])
@pytest.mark.parametrize(
    ("kind", "marker"),
    [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v2.metadata.json"), ("Hudi", ".hoodie/hoodie.properties")],
)
def test_a_table_with_a_log_is_a_stop_from_above_and_below(tmp_path, kind, marker, named):
    PEOPLE.to_parquet(tmp_path / "lake/table/data", partition_cols=["sex"])
    write_bytes(tmp_path / "lake/table" / marker, b"{}")
    with pytest.raises(InputError, match=f"{kind} table.*Export its live rows"):
        streamed(tmp_path / "lake" / named)


@pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege.")
def test_linked_folders_are_read_once(tmp_path, parts):
    (parts / "sex=M").symlink_to((parts / "sex=M").rename(tmp_path / "elsewhere"))
    (parts / "latest").symlink_to(parts / "sex=F")
    (parts / "sex=F" / "loop").symlink_to(tmp_path)
    assert_people(streamed(parts))
    (tmp_path / "elsewhere").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="sex=M is a link to nothing"):
        streamed(parts)


def test_files_with_no_suffix_are_read_and_leftovers_are_not(parts):
    file = next((parts / "sex=M").iterdir())
    for name in ("000000_0.bak", "_temporary", ".000000_0.crc"):
        file.with_name(name).write_bytes(file.read_bytes())
    file.rename(file.with_name("000000_0"))
    (parts / "README").write_text("PAR1 is how these files start.")
    assert_people(streamed(parts))


def test_work_on_names_is_linear_in_the_columns(tmp_path, monkeypatch):
    names, seen, normalise = [f"c{number}" for number in range(300)], [], cells.normalise
    monkeypatch.setattr(cells, "normalise", lambda text: seen.append(text) or normalise(text))
    pd.DataFrame([range(300)], columns=names).to_csv(tmp_path / "wide.csv", index=False)
    frame = read_table(tmp_path / "wide.csv", names, as_text=True)
    columns = [cells.find_column(frame, name.upper()) for name in names]
    assert [column[0] for column in columns] == list(map(str, range(300)))
    assert len(seen) < 10 * len(names)
    assert columns[0].attrs["header"] is frame.attrs["header"]
