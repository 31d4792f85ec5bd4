"""For the tests: runs each NAME.mlir of a folder once, on NAME.in.safetensors, and writes NAME.out.safetensors.

One process serves all the cases, since JAX is slow to start. A case that fails leaves NAME.error.
"""

import sys
from pathlib import Path

import jax

from program import Program
from tensors import TensorFile, save

if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 8)
    jax.config.update("jax_disable_most_optimizations", True)
    for path in sorted(Path(sys.argv[1]).glob("*.mlir")):
        print(path.stem, flush=True)  # Some faults end the process.
        try:
            program, inputs = Program(path.read_text()), TensorFile(path.with_suffix(".in.safetensors"))
            for port in program.arguments.values():
                inputs.check(port)
            results = program({name: inputs.load(port) for name, port in program.arguments.items()})
            program.raise_failure(results)
            save(path.with_suffix(".out.safetensors"), program.results, results)
        except Exception as error:
            path.with_suffix(".error").write_text(repr(error))
