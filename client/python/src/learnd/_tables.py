"""Between DataFrames and the API's tables."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from learnd._api import Message

Array: TypeAlias = NDArray[Any]
Writer: TypeAlias = Callable[[Any, Message], None]

_USUAL_MESSAGE_BYTES = 2 << 20
_LARGEST_MESSAGE_BYTES = 32 << 20
# With the most labels that a model can have, a reply to this many rows is within the API's limit.
_MOST_ROWS = 32_000
_FEWEST_ROWS = 256
_LARGEST_EXACT_INTEGER = 2**53


def _word(value: object) -> str:
    """A value as the server or learnctl would spell it."""
    if isinstance(value, str):
        word = unicodedata.normalize("NFC", value.strip()).replace("\xa0", " ")
        return word.lower() if len(word) < 6 and word.lower() in ("true", "false") else word
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 1e15:
        return str(int(value))
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def _put_numbers(values: Array, message: Message) -> None:
    if values.dtype == np.uint8:
        message.octets = values.tobytes()
    elif values.dtype == np.float32:
        message.floats = values.tobytes()
    else:
        message.doubles = values.astype("<f8", copy=False).tobytes()


def _write_numbers(cells: Array, column: Message) -> None:
    _put_numbers(cells, column.numbers)


def _write_words(cells: Any, column: Message) -> None:
    codes, distinct = pd.factorize(cells)
    # Different values may have one spelling, and the empty one means missing.
    spellings = {"": -1}
    renumbered = [spellings.setdefault(_word(value), len(spellings) - 1) for value in distinct]
    column.categories.dictionary.extend(list(spellings)[1:])
    column.categories.codes.extend(np.array([*renumbered, -1])[codes].tolist())


def _or_else(cells: Array, blank: object) -> list[Any]:
    return [blank if absent else cell for cell, absent in zip(cells, pd.isna(cells), strict=True)]


def _write_bytes(cells: Array, column: Message) -> None:
    column.bytes.values.extend(_or_else(cells, b""))


def _write_vectors(cells: Array, column: Message) -> None:
    column.vectors.width = cells.shape[1]
    _put_numbers(cells, column.vectors.values)


def _write_sparse(cells: Array, column: Message) -> None:
    rows = _or_else(cells, {})
    column.sparse.lengths.extend(map(len, rows))
    column.sparse.indices = np.array([index for row in rows for index in row], "<u4").tobytes()
    column.sparse.values = np.array([x for row in rows for x in row.values()], "<f4").tobytes()


def _write_lists(cells: Array, column: Message) -> None:
    rows = _or_else(cells, [])
    column.lists.lengths.extend(map(len, rows))
    _write_words(np.array([item for row in rows for item in row], object), column.lists.items)


def _plan_objects(cells: Array) -> tuple[Writer, Array]:
    present = cells[pd.notna(cells)]
    first = present[0] if len(present) else None
    if isinstance(first, bytes):
        return _write_bytes, cells
    if isinstance(first, dict):
        return _write_sparse, cells
    if not isinstance(first, list | tuple | np.ndarray):
        return _write_words, cells
    if len(first) and np.asarray(first).dtype.kind in "fiu" and len(set(map(len, present))) == 1:
        vectors = np.array(_or_else(cells, np.full(np.shape(first), np.nan)))
        return _write_vectors, vectors.reshape(len(cells), -1)
    return _write_lists, cells


def _plan(series: "pd.Series[Any]") -> tuple[Writer, Any]:
    """How to send a column, and its cells in a form that can be sliced."""
    dtype = series.dtype
    kind = pd.api.types.infer_dtype(series) if dtype == np.dtype(object) else dtype.kind
    if kind in ("i", "u", "integer"):
        # As numbers, long identifiers would lose their last digits.
        values = (series.dropna() if series.hasnans else series).to_numpy()
        if len(values) and max(int(values.max()), -int(values.min())) > _LARGEST_EXACT_INTEGER:
            return _write_words, series.array
    if isinstance(dtype, np.dtype) and kind in ("i", "u", "f"):
        return _write_numbers, series.to_numpy()
    if kind in ("i", "u", "f", "integer", "floating", "mixed-integer-float", "decimal"):
        return _write_numbers, series.to_numpy(float, na_value=np.nan)
    if isinstance(dtype, pd.CategoricalDtype) or kind in ("b", "M", "m", "string"):
        return _write_words, series.array
    return _plan_objects(series.to_numpy(object))


def group_starts(frame: pd.DataFrame, identifier: str) -> Array | None:
    """The first row of each run of equal identifiers. None if each row has its group as lists."""
    if any(isinstance(cell, list | tuple | np.ndarray) for cell in frame.iloc[0]):
        return None
    codes = pd.factorize(frame[identifier])[0] if identifier in frame else np.zeros(1)
    return np.flatnonzero(np.diff(codes, prepend=-2))


def chunks(
    frame: pd.DataFrame,
    new_message: Callable[[], tuple[Message, Message]],
    find_starts: Callable[[], Array | None] = lambda: None,
) -> Iterator[tuple[Message, int]]:
    """Messages that hold the rows in order, each with its count of rows; at least one.

    `new_message` gives an empty message and the table within it. `find_starts`, which is called
    only for a large frame, may give the only rows at which a message can begin.
    """
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"the data must be a pandas DataFrame, not {type(frame).__name__}")
    columns = [(str(name), *_plan(series)) for name, series in frame.items()]
    begin, step = 0, _FEWEST_ROWS * 4
    starts = find_starts() if len(frame) > step else None
    ends = None if starts is None else np.append(starts, len(frame))
    while True:
        end = min(begin + step, len(frame))
        if ends is not None:
            end = int(ends[np.searchsorted(ends, end)])
        message, table = new_message()
        for name, write, cells in columns:
            try:
                write(cells[begin:end], table.columns.add(name=name))
            except (TypeError, ValueError, AttributeError, OverflowError) as error:
                raise ValueError(f"the cells of column {name!r} cannot be sent: {error}") from error
        size = message.ByteSize()
        if size > _LARGEST_MESSAGE_BYTES and min(step, end - begin) > 1:
            step = min(step, end - begin) // 2
            continue
        yield message, end - begin
        if end == len(frame):
            return
        step = min(max(_USUAL_MESSAGE_BYTES * (end - begin) // size, _FEWEST_ROWS), _MOST_ROWS)
        begin = end


def _numbers(message: Message) -> Array:
    if floats := message.floats:
        return np.frombuffer(floats, "<f4")
    if octets := message.octets:
        return np.frombuffer(octets, np.uint8)
    return np.frombuffer(message.doubles, "<f8")


def _cells(column: Message) -> Array:
    kind = column.WhichOneof("cells")
    if kind == "numbers":
        return _numbers(column.numbers)
    if kind == "categories":
        codes = column.categories.codes
        words = np.array([*column.categories.dictionary, None], object)
        return words[np.fromiter(codes, np.int32, len(codes))]
    rows: list[Any]
    if kind == "vectors":
        rows = list(_numbers(column.vectors.values).reshape(-1, column.vectors.width))
    elif kind == "lists":
        ends = np.cumsum(column.lists.lengths, dtype=int)
        rows = [items.tolist() for items in np.split(_cells(column.lists.items), ends)[:-1]]
    elif kind in ("text", "bytes"):
        rows = list(getattr(column, kind).values)
    else:
        raise ValueError(f"column {column.name!r} is of type {kind}, which this client cannot read")
    return np.fromiter(rows, object, len(rows))


def read_columns(table: Message) -> dict[str, Array]:
    """A vector whose elements have names becomes a column for each, as learnctl prints it."""
    columns: dict[str, Array] = {}
    for column in table.columns:
        if names := column.vectors.names:
            prefix = "p" if column.name == "probabilities" else column.name
            values = _numbers(column.vectors.values).reshape(-1, len(names))
            columns |= {f"{prefix}_{name}": values[:, i] for i, name in enumerate(names)}
        else:
            columns[column.name] = _cells(column)
    return columns


def restore_labels(predicted: Array, labels: list[str]) -> Array:
    """Labels travel as text. If all are whole numbers or all booleans, they become so again."""
    if set(labels) <= {"true", "false"}:
        return np.asarray(predicted == "true")
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels):
        codes, distinct = pd.factorize(predicted)
        return np.asarray(distinct.astype(np.int64)[codes])
    return predicted
