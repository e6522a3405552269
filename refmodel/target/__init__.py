"""The target file: what a device claims, how it computes, and what is tolerated or waived."""

from .description import Selector, Target, Waiver
from .reading import load_target

__all__ = ["Selector", "Target", "Waiver", "load_target"]
