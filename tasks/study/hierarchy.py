"""The study file's `[ahm]` section. docs/hierarchy.md describes each setting."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Form = Literal["linear", "convergent", "divergent", "unstructured"]


class HierarchySettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    form: Form | None = None  # in place of a file, over the Q-matrix's columns in their order
    training: Literal["noisy", "expected"] = "noisy"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    test_up_to: Annotated[int, Field(ge=0, le=16)] = 11  # attributes; each one doubles the unrestricted fit
    propose: bool = True
