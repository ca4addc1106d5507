"""The attribute hierarchy method."""

from cdm_engine.hierarchy.structure import Hierarchy

__all__ = ["Hierarchy"]
