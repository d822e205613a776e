"""The functions that `descant` exports."""

from descant.api.compiling import compile
from descant.api.loading import load
from descant.api.model import Model
from descant.api.saving import save
from descant.support.errors import DescantError, DescantWarning

__all__ = ["DescantError", "DescantWarning", "Model", "compile", "load", "save"]
