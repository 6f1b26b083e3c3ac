"""What training asks of a model."""

from .auxiliary import MaskedTokensWithAuxiliary
from .base import Examples, Objective, Rows
from .masked_tokens import MaskedTokens
from .supervised import Supervised

__all__ = ["Examples", "MaskedTokens", "MaskedTokensWithAuxiliary", "Objective", "Rows", "Supervised"]
