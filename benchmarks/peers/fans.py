"""The periodic element tensor from the FANS program, which is `fans` on conda-forge."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np


def conductivity(image, values, tolerance, ranks=1):
    """The (d, d) tensor for labels 0, 1, ... of conductivity `values`, at a relative residual of `tolerance`."""
    # FANS is 3D only, and crashes on a single layer.
    volume = image if image.ndim == 3 else np.stack([image, image])
    if len(volume) % 2:
        raise ValueError("FANS 0.6.2 does not finish when the number of slices is odd.")
    settings = {
        "microstructure": {"filepath": "in.h5", "datasetname": "/ms", "L": list(volume.shape[::-1])},
        "problem_type": "thermal",
        "materials": [
            {
                "phases": list(range(len(values))),
                "matmodel": "LinearThermalIsotropic",
                "material_properties": {"conductivity": list(values)},
            }
        ],
        "method": "cg",
        "error_parameters": {"measure": "L2", "type": "relative", "tolerance": tolerance},
        "n_it": 5000,
        "macroscale_loading": [[load] for load in np.eye(3)[: image.ndim].tolist()],
        "results": ["stress_average"],
    }
    program = Path(shutil.which("FANS"))
    launcher = [program.with_name("mpiexec"), "-n", str(ranks)] if ranks > 1 else []
    # Ranks talk through shared memory. Probing for a network would add half a second to every start.
    local = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm", "OMP_NUM_THREADS": "1"}
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.json").write_text(json.dumps(settings))
        with h5py.File(Path(folder, "in.h5"), "w") as file:
            file["ms"] = volume.astype(np.uint16)
        command = [*launcher, program, "in.json", "out.h5"]
        subprocess.run(command, cwd=folder, env=os.environ | local | as_root, check=True, capture_output=True)
        with h5py.File(Path(folder, "out.h5")) as file:
            names = []
            file.visit(names.append)
            fluxes = np.array(
                [file[name][()].ravel() for name in sorted(names) if name.endswith("stress_average")]
            )
    return fluxes[: image.ndim, : image.ndim][::-1, ::-1]
