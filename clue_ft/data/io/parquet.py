"""Parsing Parquet into records."""

import json
from collections.abc import Sequence
from typing import Any

from clue_ft.data.io.records import Node, with_index
from clue_ft.data.io.tables import Sheet, Unpacking
from clue_ft.data.io.text import File, read_bytes
from clue_ft.utils.errors import UserError, first_line

_BATCH_ROWS = 4096


def read_parquet(file: File, names_classes: bool = True) -> list[Node]:
    """A record for each row. With `names_classes`, a `ClassLabel` column of `datasets` gives its names."""
    import pyarrow
    import pyarrow.parquet

    data = pyarrow.py_buffer(read_bytes(file))
    try:
        _check_size(data, Unpacking(file))
        table = pyarrow.parquet.ParquetFile(data).read(use_threads=False)
        if len(set(table.column_names)) < table.num_columns:
            raise ValueError("two of its columns have one name")
        described = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")) if names_classes else {}
        features = described.get("info", {}).get("features") or {}
        rows = table.select([name for name in table.column_names if not name.startswith("__index_level_")]).to_pylist()
        index = _pandas_index(table)
        for row in rows if features else ():
            row |= {name: _named(row[name], feature) for name, feature in features.items() if name in row}
    except (pyarrow.ArrowException, OSError, ValueError, AttributeError) as error:
        raise UserError(f"Cannot read {file} as Parquet: {first_line(error)}.") from error
    sheet = Sheet(str(file), "", "row")
    return with_index([Node(row, sheet, number) for number, row in enumerate(rows, 1)], index)


def _pandas_index(table: Any) -> Sequence[Any]:
    """pandas saves an index as columns, but an evenly spaced one only as its start and step."""
    match (table.schema.pandas_metadata or {}).get("index_columns"):
        case [{"kind": "range", "start": int(start), "step": int(step)}]:
            return [start + step * row for row in range(table.num_rows)]
        case [str(name)] if name in table.column_names:
            return table[name].to_pylist()
        case [str(), *_] as names if all(name in table.column_names for name in names):
            return [" ".join(map(str, row.values())) for row in table.select(names).to_pylist()]
    return []


def _named(value: Any, feature: Any) -> Any:
    """A class's name in place of its number. -1 is how `datasets` writes that there is none."""
    if isinstance(value, list):
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", {})
        return [_named(item, inner) for item in value]
    if not isinstance(value, int) or feature.get("_type") != "ClassLabel":
        return value
    names = feature.get("names") or []
    if value >= len(names):
        return value
    return names[value] if value >= 0 else None


def _check_size(data: Any, unpacking: Unpacking) -> None:
    """The sizes that a file records are those after encoding, in which a text that repeats is stored once."""
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(data))
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [(at, group.column(at)) for group in groups for at in range(group.num_columns)]
    for at, chunk in chunks:
        unpacking.add(cells=chunk.num_values, size=chunk.num_values * max(0, metadata.schema.column(at).length))
    Unpacking(unpacking.file).add(size=sum(group.total_byte_size for group in groups))
    # These two encodings cannot be read as a dictionary. One of them repeats prefixes, so few rows are taken at a time.
    deltas = [chunk for _, chunk in chunks if {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"} & set(chunk.encodings)]
    texts = {chunk.path_in_schema for _, chunk in chunks if chunk.physical_type == "BYTE_ARRAY"}
    as_dictionary = sorted(texts - {chunk.path_in_schema for chunk in deltas})
    source = pyarrow.parquet.ParquetFile(data, read_dictionary=as_dictionary)
    for index in range(len(groups)):  # one at a time, since each has dictionaries of its own
        for batch in source.iter_batches(64 if deltas else _BATCH_ROWS, [index], use_threads=False):
            unpacking.add(size=sum(map(_unpacked_size, batch.columns)))


def _unpacked_size(array: Any) -> int:
    """The bytes of an array's texts, found without repeating any."""
    import pyarrow
    import pyarrow.compute

    if isinstance(array, pyarrow.ExtensionArray):
        return _unpacked_size(array.storage)
    if isinstance(array, pyarrow.DictionaryArray) and not pyarrow.types.is_primitive(array.type.value_type):
        lengths = pyarrow.compute.binary_length(array.dictionary).take(array.indices)
        return pyarrow.compute.sum(lengths).as_py() or 0
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_unpacked_size, array.flatten()))
    if pyarrow.types.is_nested(array.type):
        return _unpacked_size(array.values)
    return 0 if pyarrow.types.is_primitive(array.type) else array.nbytes
