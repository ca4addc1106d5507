from cdm_engine.arrays import FloatArray, IntArray
from cdm_engine.kernel.layout import Level

def paths() -> tuple[str, ...]: ...
def sweep(
    path: int,
    goal: int,
    is_long: bool,
    levels: tuple[Level, ...],
    weights: FloatArray,
    octets: IntArray,
    success: FloatArray,
    odds: FloatArray,
    prior: FloatArray,
    rows: FloatArray,
    totals: FloatArray,
    out: FloatArray,
    scratch: bytearray,
    /,
) -> float | None: ...
