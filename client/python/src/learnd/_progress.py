"""How far a named producer has come, so that a rerun learns only the rows that are new."""

import hashlib
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from learnd._connection import LearndError


def _spelled(cell: object) -> str:
    return repr(cell.tolist() if isinstance(cell, np.ndarray) else cell)


class Progress:
    """A digest of the rows so far, which does not depend on how they were cut into frames."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()

    def add(self, frame: pd.DataFrame) -> bytes:
        """Gives the cursor after these rows."""
        hashes = np.zeros(len(frame), np.uint64)
        for _, series in frame.items():
            cells = series.map(_spelled) if series.dtype == np.dtype(object) else series
            hashes *= np.uint64(1_000_003)
            hashes ^= pd.util.hash_pandas_object(cells, index=False).to_numpy()
        self._digest.update(hashes.tobytes())
        return self._digest.digest()

    def skip(
        self, frames: Iterable[pd.DataFrame], rows: int, cursor: bytes
    ) -> Iterator[pd.DataFrame]:
        """What follows the first `rows` rows, which must be those that gave `cursor`."""
        left = rows
        for frame in frames:
            if not left:
                yield frame
                continue
            seen = min(left, len(frame))
            reached = self.add(frame.iloc[:seen])
            if seen == left and reached != cursor:
                break
            left -= seen
            yield frame.iloc[seen:]
        if left:
            raise LearndError(
                f"the data does not begin with the {rows} rows that this producer has sent; "
                "give all of them again with the same types, or name another producer",
                "ALREADY_EXISTS",
            )
