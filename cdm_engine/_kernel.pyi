from cdm_engine.arrays import FloatArray, IntArray

def paths() -> tuple[str, ...]: ...
def sweep(
    path: int,
    radix: IntArray,
    block_ends: IntArray,
    run_ends: IntArray,
    heads: IntArray,
    tails: IntArray,
    weights: FloatArray,
    success: FloatArray,
    prior: FloatArray,
    marginal: FloatArray,
    out: FloatArray,
    wants_posterior: bool,
    /,
) -> None: ...
