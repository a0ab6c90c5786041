"""A client of the learnd server that takes and gives DataFrames."""

from learnd._client import Client, Evaluation, Streamed, Trained
from learnd._connection import LearndError

__all__ = ["Client", "Evaluation", "LearndError", "Streamed", "Trained"]
