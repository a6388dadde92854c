"""A result's fields as files: VTK image data for ParaView, or NumPy arrays."""

import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kappafold._core.errors import InputError
from kappafold._core.files import PathLike, atomic_path, claim
from kappafold.micro.sample import Sample, as_sample

_VTK_KINDS = {"u": "UInt", "i": "Int", "f": "Float"}
_SLAB_CELLS = 2**20


def write_fields(path: PathLike, image: np.ndarray | Sample, result: Any, *, force: bool = False) -> None:
    """Write the labels and each load's fields, from a result of `image` that was solved with `fields=True`.

    A .vti file opens in ParaView, with vectors in the order x, y, z. An .npz holds the arrays as they are.
    """
    check_fields_name(path)
    fields, labels = fields_of(image, result)
    arrays = fields.for_paraview()
    directions, parts = as_sample(image).orientation, [labels]
    if isinstance(directions, np.ndarray):
        parts += [
            *np.moveaxis(directions.astype(np.float32), -1, 0)[::-1],
            np.zeros(labels.shape, np.float32),
        ][:3]
    for axis, size in enumerate(next(iter(arrays.values()))[0].shape):
        parts = [part.repeat(size // part.shape[axis], axis) for part in parts]
    labels, arrays = parts[0], {"orientation": parts[1:], **arrays} if parts[1:] else arrays
    with (
        claim(path, inputs=[result.history.get("file")], force=force),
        atomic_path(path, force=force) as temporary,
        temporary.open("wb") as file,
    ):
        if temporary.suffix.lower() == ".npz":
            np.savez(file, label=labels, **vars(fields))
        else:
            _write_vti(file, labels, arrays, fields.spacing)


def check_fields_name(path: PathLike) -> None:
    """Raise unless `write_fields` knows the format that this name asks for."""
    if Path(path).suffix.lower() not in (".vti", ".npz"):
        raise InputError(f"Fields are written as .vti, for ParaView, or as .npz, and {path} is neither.")


def fields_of(image: np.ndarray | Sample, result: Any) -> tuple[Any, np.ndarray]:
    """A result's fields and its image's labels, once it is clear that they belong together."""
    labels = as_sample(image).labels
    if result.fields is None:
        raise InputError("The result has no fields. Solve with fields=True.")
    if labels.shape != result.shape:
        raise InputError(f"The image has shape {labels.shape}, and the result is of one with {result.shape}.")
    return result.fields, labels


def _write_vti(
    file: BinaryIO, labels: np.ndarray, arrays: Mapping[str, Sequence[np.ndarray]], sides: Sequence[float]
) -> None:
    """VTK's XML format with raw appended arrays, each behind its length. Its x is our last axis."""
    arrays = {"label": [labels], **arrays}
    active = {
        ("Vectors", "Tensors")[len(parts) > 3]: name for name, parts in arrays.items() if len(parts) > 1
    }
    extent = " ".join(f"0 {size}" for size in (*labels.shape[::-1], 0)[:3])
    spacing = " ".join(map(str, (*sides[::-1], 1.0)[:3]))
    lines = [
        '<VTKFile type="ImageData" version="1.0" byte_order="LittleEndian" header_type="UInt64">',
        f'<ImageData WholeExtent="{extent}" Origin="0 0 0" Spacing="{spacing}"><Piece Extent="{extent}">',
        '<CellData Scalars="label"' + "".join(f' {role}="{name}"' for role, name in active.items()) + ">",
    ]
    offset = 0
    for name, parts in arrays.items():
        kind = f"{_VTK_KINDS[parts[0].dtype.kind]}{8 * parts[0].itemsize}"
        lines.append(
            f'<DataArray Name="{name}" type="{kind}" NumberOfComponents="{len(parts)}" '
            f'format="appended" offset="{offset}"/>'
        )
        offset += 8 + len(parts) * parts[0].nbytes
    lines += ["</CellData></Piece></ImageData>", '<AppendedData encoding="raw">', "_"]
    file.write("\n".join(lines).encode())
    thickness = max(1, _SLAB_CELLS // labels[0].size)
    for parts in arrays.values():
        file.write(struct.pack("<Q", len(parts) * parts[0].nbytes))
        for start in range(0, len(labels), thickness):
            slab = np.stack([part[start : start + thickness] for part in parts], axis=-1)
            file.write(slab.astype(slab.dtype.newbyteorder("<"), copy=False).tobytes())
    file.write(b"\n</AppendedData>\n</VTKFile>\n")
