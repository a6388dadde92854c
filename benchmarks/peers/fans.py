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
    material = {"matmodel": "LinearThermalIsotropic", "material_properties": {"conductivity": list(values)}}
    fluxes = _run(volume, "thermal", material, np.eye(3)[: image.ndim], tolerance, ranks)
    return fluxes[: image.ndim, : image.ndim][::-1, ::-1]


def stiffness(image, phases, tolerance, ranks=1):
    """The 6 x 6 tensor of a volume whose labels 0, 1, ... have the (Young's modulus, Poisson's ratio) in `phases`."""
    young, poisson = np.transpose(phases)
    moduli = {"bulk_modulus": young / (3 - 6 * poisson), "shear_modulus": young / (2 + 2 * poisson)}
    properties = {name: values.tolist() for name, values in moduli.items()}
    material = {"matmodel": "LinearElasticIsotropic", "material_properties": properties}
    # Its rows are Mandel's xx, yy, zz, xy, xz, yz.
    rows, scale = [2, 1, 0, 3, 4, 5], np.sqrt([1, 1, 1, 2, 2, 2])
    return _run(image, "mechanical", material, np.eye(6), tolerance, ranks)[rows][:, rows] / np.outer(
        scale, scale
    )


def _run(volume, problem, material, loads, tolerance, ranks):
    """The mean flux or stress under each load."""
    phases = len(next(iter(material["material_properties"].values())))
    if len(volume) % 2:
        raise ValueError("FANS 0.6.2 does not finish when the number of slices is odd.")
    settings = {
        "microstructure": {"filepath": "in.h5", "datasetname": "/ms", "L": list(volume.shape[::-1])},
        "problem_type": problem,
        "materials": [{"phases": list(range(phases)), **material}],
        "method": "cg",
        "error_parameters": {"measure": "L2", "type": "relative", "tolerance": tolerance},
        "n_it": 5000,
        "macroscale_loading": [[load] for load in loads.tolist()],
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
            return np.array(
                [file[name][()].ravel() for name in sorted(names) if name.endswith("stress_average")]
            )
