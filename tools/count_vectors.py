"""Counts the vector and the scalar multiplications in the hot kernels' assembly, on x86-64.

python tools/count_vectors.py
"""

import os
import re
import tempfile

with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:  # cached code cannot be inspected
    from rtbss import Separator
    from rtbss.dsp import causal, convolver, stft
    from rtbss.iva import demixing, source_model
    from rtbss.stream import processor
    from rtbss.talkers import network

    Separator(16_000)
    audio_path = processor.run, network._dense
    for kernel in (
        *audio_path,
        stft.fill,
        source_model._reweigh,
        demixing.update,
        causal._weigh,
        convolver._transform_tail,
    ):
        assembly = "".join(kernel.inspect_asm().values())
        vector, scalar = (len(re.findall(rf"\bv?(?:mul|fn?m(?:add|sub)\d+){kind}[sd]\b", assembly)) for kind in "ps")
        print(f"{kernel.py_func.__module__}.{kernel.py_func.__name__}: {vector} vector, {scalar} scalar")
