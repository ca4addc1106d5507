from cdm_engine.arrays import FloatArray, IntArray

def paths() -> tuple[str, ...]: ...
def sweep(
    path: int,
    categories: IntArray,
    radix: IntArray,
    block_ends: IntArray,
    run_ends: IntArray,
    heads: IntArray,
    tails: IntArray,
    weights: FloatArray,
    chances: FloatArray,
    prior: FloatArray,
    marginal: FloatArray,
    out: FloatArray,
    wants_posterior: bool,
    /,
) -> None: ...
