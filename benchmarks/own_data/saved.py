"""Saved models for the command line. `load_model` is a released name for `adaprl.load`."""

from pathlib import Path

from adaprl.saved import ModelFileError, SavedModel, load, save_model
from benchmarks.errors import UserError

__all__ = ["SavedModel", "load_model", "save_model"]


def load_model(path: Path) -> SavedModel:
    try:
        return load(path)
    except ModelFileError as error:
        raise UserError(str(error)) from error
