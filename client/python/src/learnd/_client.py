"""The four main calls."""

import itertools
import operator
import queue
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from learnd._api import Message, request
from learnd._connection import Connection, File, LearndError
from learnd._progress import Progress
from learnd._tables import Array, chunks, group_starts, read_columns, restore_labels

_SAMPLE_ROWS = 1000
_MOST_REFUSALS = 1000
_LIVE_POLICIES = {None: 0, "replace": "LIVE_POLICY_REPLACE", "keep": "LIVE_POLICY_KEEP"}


@dataclass(frozen=True)
class Trained:
    model: str
    version: int
    learner: str
    task: str
    rows: int
    seconds: float
    notes: list[str]


@dataclass(frozen=True)
class Evaluation:
    rows: int
    metrics: dict[str, float]
    classes: pd.DataFrame
    """Precision, recall, f1 and support by label. Empty unless the model classifies."""
    confusion: pd.DataFrame
    """Actual labels down, predicted ones across."""


@dataclass(frozen=True)
class Streamed:
    applied: int
    duplicates: int
    """Rows that the model had already, including those that the producer had sent before."""
    refused: int
    position: int
    metrics: dict[str, float]
    """Of the rows applied, each scored before it was learned."""
    refusals: pd.DataFrame
    """The `row` of the data, from 0, and the `reason`: up to 100 a batch and 1,000 in all."""


def _setting(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_setting, value))
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _recipe(learner: str | None, parameters: Mapping[str, object] | None) -> dict[str, object]:
    settings = {name: _setting(value) for name, value in (parameters or {}).items()}
    return {"learner": learner, "parameters": settings}


def _roles(target: str | None, roles: Mapping[str, str] | None) -> dict[str, str]:
    named = {**(roles or {}), **({} if target is None else {"target": target})}
    return {role: str(column) for role, column in named.items()}


def _column_use(
    roles: dict[str, str], ignore: Sequence[str], types: Mapping[str, str] | None
) -> dict[str, object]:
    ignored = [ignore] if isinstance(ignore, str) else [str(column) for column in ignore]
    return {"roles": roles, "ignore": ignored, "types": types}


def _maker(method: str, path: str, **fields: object) -> Callable[[], tuple[Message, Message]]:
    """For `chunks`: makes a request whose table is at the dotted `path`."""

    def make() -> tuple[Message, Message]:
        message = request(method, **fields)
        table = operator.attrgetter(path)(message)
        table.SetInParent()
        return message, table

    return make


class Client:
    """A connection to one server, made at the first call. Threads may share it.

    An argument that is not given is read from learnctl's environment variable for it. TLS is used
    beyond loopback, and whenever a setting for it is given, unless `tls` says otherwise. `timeout`
    is in seconds, for each call to the server. A call that fails raises `LearndError`.
    """

    def __init__(
        self,
        server: str | None = None,
        *,
        token: str | None = None,
        token_file: File = None,
        tls_ca: File = None,
        client_cert: File = None,
        client_key: File = None,
        server_name: str | None = None,
        tls: bool | None = None,
        timeout: float | None = None,
    ) -> None:
        self._connection = Connection(
            server, token, token_file, tls_ca, client_cert, client_key, server_name, tls, timeout
        )

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def train(
        self,
        model: str,
        data: pd.DataFrame | str,
        *,
        target: str | None = None,
        learner: str | None = None,
        parameters: Mapping[str, object] | None = None,
        roles: Mapping[str, str] | None = None,
        ignore: Sequence[str] = (),
        types: Mapping[str, str] | None = None,
        live: Literal["replace", "keep"] | None = None,
    ) -> Trained:
        """Adds a version to `model`, from a frame or the name of a stored data set."""
        if live not in _LIVE_POLICIES:
            raise ValueError(f'live must be "replace" or "keep", not {live!r}')
        message = request(
            "Train",
            model=model,
            recipe=_recipe(learner, parameters),
            columns=_column_use(_roles(target, roles), ignore, types),
            live=_LIVE_POLICIES[live],
        )
        self._attach(data, message.data)
        job = self._last_reply("Train", [message])
        return Trained(
            job.model, job.version, job.learner, job.task, job.rows, job.seconds, list(job.notes)
        )

    def evaluate(
        self,
        model: str,
        data: pd.DataFrame | str,
        *,
        target: str | None = None,
        roles: Mapping[str, str] | None = None,
        positive_label: object = "",
    ) -> Evaluation:
        """Scores `model` on labelled rows. The target defaults to the model's."""
        message = request(
            "Evaluate",
            model=model,
            roles=_roles(target, roles),
            positive_label=_setting(positive_label),
        )
        self._attach(data, message.data)
        metrics = self._last_reply("Evaluate", [message]).metrics
        labels = pd.Index([each.label for each in metrics.classes], name="label")
        scores = ("precision", "recall", "f1", "support")
        classes = {name: [getattr(each, name) for each in metrics.classes] for name in scores}
        confusion = np.zeros((len(labels), len(labels)))
        for cell in metrics.confusion:
            confusion[cell.actual, cell.predicted] = cell.weight
        return Evaluation(
            metrics.rows,
            dict(sorted(metrics.values.items())),
            pd.DataFrame(classes, labels),
            pd.DataFrame(confusion, labels.rename("actual"), labels.rename("predicted")),
        )

    def predict(
        self,
        model: str,
        data: pd.DataFrame,
        *,
        interval: float = 0,
        min_position: int = 0,
        explain: bool = False,
        top: int = 0,
    ) -> pd.DataFrame:
        """`prediction`, and `p_LABEL` for each class, with the index of `data`.

        All rows are answered by one version, which `attrs` gives; a live head may learn meanwhile.
        """
        options = {"interval": interval, "min_position": min_position, "explain": explain}
        maker = _maker("Predict", "table", model=model, top=top, **options)
        messages = chunks(data, maker, lambda: self._group_starts(model, data))
        first, done = next(messages)
        reply = self._connection.predict(first)
        parts = [read_columns(reply.table)]
        if done < len(data):
            pinned = f"{reply.state.name}@{reply.state.version}" if reply.state.version else model

            def rest() -> Iterator[Message]:
                for message, _ in messages:
                    message.model = pinned
                    yield message

            try:
                for reply in self._connection.call("StreamPredict", rest()):
                    parts.append(read_columns(reply.table))
                    done += _length(parts[-1])
            except LearndError as error:
                raise LearndError(f"after row {done}: {error}", error.code) from None

        # A label that a live head gained on the way had no probability before.
        columns = {
            name: np.concatenate([p[name] if name in p else np.zeros(_length(p)) for p in parts])
            for name in parts[-1]
        }
        for column in reply.table.columns:
            if column.name == "probabilities" and column.vectors.names and "prediction" in columns:
                labels = list(column.vectors.names)
                columns["prediction"] = restore_labels(columns["prediction"], labels)
        frame = pd.DataFrame(columns, index=data.index, copy=False)
        state = reply.state
        frame.attrs = {"model": state.name, "version": state.version, "position": state.position}
        return frame

    def stream(
        self,
        model: str,
        data: pd.DataFrame | Iterable[pd.DataFrame],
        *,
        target: str | None = None,
        learner: str | None = None,
        parameters: Mapping[str, object] | None = None,
        roles: Mapping[str, str] | None = None,
        ignore: Sequence[str] = (),
        types: Mapping[str, str] | None = None,
        producer: str | None = None,
    ) -> Streamed:
        """Teaches the live head of `model`, creating it if need be. On return all is on disk.

        With a `producer`, `data` is that producer's rows from its first, and those that the model
        already has are passed over: so a call that failed can be repeated. With none, every call's
        rows are new. An iterable is read on another thread.
        """
        frames = iter([data] if isinstance(data, pd.DataFrame) else data)
        head = next((frame for frame in frames if len(frame)), pd.DataFrame())
        opening = {
            "model": model,
            "producer": producer or f"python-{uuid.uuid4()}",
            "recipe": _recipe(learner, parameters),
            "columns": _column_use(_roles(target, roles), ignore, types),
        }
        sample = head[:_SAMPLE_ROWS]
        first, _ = next(chunks(sample, _maker("StreamUpdate", "open.sample", open=opening)))
        # Tells the sending thread where to resume, or with None that the call has failed.
        opened: queue.SimpleQueue[Message | None] = queue.SimpleQueue()

        def requests() -> Iterator[Message]:
            yield first
            if (start := opened.get()) is not None:
                yield from _batches(itertools.chain([head], frames), start, bool(producer))

        with closing(self._connection.call("StreamUpdate", requests())) as replies:
            start = None
            try:
                start = next(replies).opened
            finally:
                opened.put(start)
            return _add_up(start, (reply.acknowledgement for reply in replies))

    def _group_starts(self, model: str, data: pd.DataFrame) -> Array | None:
        """Where each sequence or basket starts, if the model reads those as adjacent rows."""
        roles = self._last_reply("GetModel", [request("GetModel", model=model)]).signature.roles
        for role in ("sequence", "basket"):
            if role in roles:
                return group_starts(data, roles[role].name)
        return None

    def _last_reply(self, method: str, requests: Iterable[Message]) -> Message:
        return deque(self._connection.call(method, iter(requests)), maxlen=1)[0]

    def _attach(self, data: pd.DataFrame | str, source: Message) -> None:
        """Points `source` at the data: inline if it fits a message, else uploaded for one use."""
        if isinstance(data, str):
            source.dataset = data
            return
        messages = chunks(data, _maker("PutDataset", "chunk"))
        first, rows = next(messages)
        if rows == len(data):
            source.table.CopyFrom(first.chunk)
            return
        rest = (message for message, _ in messages)
        upload = itertools.chain([first], rest, [request("PutDataset", last=True)])
        source.dataset = self._last_reply("PutDataset", upload).name


def _length(columns: dict[str, Array]) -> int:
    return len(next(iter(columns.values())))


def _batches(frames: Iterable[pd.DataFrame], start: Message, resumable: bool) -> Iterator[Message]:
    progress = Progress()
    sequences = itertools.count(start.next_sequence)
    for frame in progress.skip(frames, start.rows, start.cursor):
        begin = 0
        for message, rows in chunks(frame, _maker("StreamUpdate", "batch.table")):
            if not rows:
                continue
            message.batch.sequence = next(sequences)
            if resumable:
                message.batch.cursor = progress.add(frame.iloc[begin : begin + rows])
            begin += rows
            yield message


def _add_up(start: Message, acknowledgements: Iterable[Message]) -> Streamed:
    applied, duplicates, refused, position = 0, start.rows, 0, start.position
    metrics: dict[str, float] = {}
    refusals: list[tuple[int, str]] = []
    for each in acknowledgements:
        before = applied + duplicates + refused
        listed = each.refusals[: _MOST_REFUSALS - len(refusals)]
        refusals += [(before + refusal.row, refusal.reason) for refusal in listed]
        applied += each.applied
        duplicates += each.duplicates
        refused += each.refused
        position, metrics = each.position, dict(sorted(each.metrics.values.items()))
    table = pd.DataFrame(refusals, columns=["row", "reason"])
    return Streamed(applied, duplicates, refused, position, metrics, table)
