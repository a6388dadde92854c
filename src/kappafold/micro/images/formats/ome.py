"""The description of an OME-TIFF, whose planes may be spread over several files."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from kappafold._core.errors import InputError
from kappafold._core.files import add_inputs
from kappafold.micro.images.formats.voxels import VoxelSize, from_coordinates, stated

# tifffile makes room for every plane that is declared, before it looks for any.
_MOST_PLANES = 2**21


def parse(xml: str | bytes | None) -> ElementTree.Element | None:
    """The OME element, or None if there is no readable one."""
    try:
        return ElementTree.fromstring(xml or "")
    except ElementTree.ParseError:
        return None


def companion_xml(root: ElementTree.Element, folder: Path) -> str | None:
    """The whole description, if this file's only names the file that has it."""
    if (link := root.find("{*}BinaryOnly")) is None:
        return None
    companion = folder / link.attrib["MetadataFile"]
    add_inputs([companion])
    if not companion.is_file():
        raise InputError(f"It is described in {companion.name}, which is missing. Put that file beside it.")
    if companion.suffix.lower() in (".ome", ".xml"):
        whole = ElementTree.fromstring(companion.read_bytes())
    else:
        whole = ElementTree.fromstring(tifffile.tiffcomment(companion) or "")
    # tifffile takes the description's own identifier for that of the open file.
    whole.set("UUID", root.get("UUID", ""))
    return ElementTree.tostring(whole, "unicode")


def check_claim(root: ElementTree.Element, page_size: int) -> None:
    """Raise if the description declares more planes than any real image has."""
    planes = 0.0
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        area = _size(pixels, "X") * _size(pixels, "Y")
        counts = (
            int(data.get(n, 0))
            for data in pixels.iterfind("{*}TiffData")
            for n in ("PlaneCount", "NumPlanes")
        )
        planes += max(
            math.prod(plane_counts(pixels).values()) * max(1, area / page_size), sum(map(abs, counts))
        )
    for along in root.iterfind(".//{*}Modulo/*[@Start]"):
        planes += abs(
            (float(along.get("End", 0)) - float(along.attrib["Start"])) / float(along.get("Step", 1))
        )
    if not planes <= _MOST_PLANES:
        raise InputError(
            f"It declares {planes:,.0f} planes, and at most {_MOST_PLANES:,} are read. Export it again."
        )


def plane_counts(pixels: ElementTree.Element) -> dict[str, int]:
    """How many slices (Z), channels (C) and times (T) an image has pages for."""
    channel = pixels.find("{*}Channel")
    samples = 1 if channel is None else int(channel.get("SamplesPerPixel", 1))
    return {"Z": _size(pixels, "Z"), "C": max(1, _size(pixels, "C") // samples), "T": _size(pixels, "T")}


def pixels_of(root: ElementTree.Element, series: Any, every: list[Any]) -> ElementTree.Element | None:
    """The Pixels element of one of tifffile's series, which skip the images that have no data."""
    images = root.findall("{*}Image")
    if len(images) != len(every):
        named = [image for image in images if image.get("Name") == series.name]
        if len(named) != 1 and len(images) > 1 and series.kind == "ome":
            raise InputError("Some of the images that it declares are missing. Copy or export it again.")
        images, every = (named or images)[:1], [series]
    return images[every.index(series)].find("{*}Pixels") if images else None


def missing_files(pixels: ElementTree.Element, folder: Path) -> list[str]:
    """The files that hold planes of an image, and are not there."""
    names = {link.get("FileName") for link in pixels.iterfind("{*}TiffData/{*}UUID")}
    return sorted(name for name in names if name and not (folder / name).is_file())


def from_physical_sizes(entries: Mapping[str, Any]) -> VoxelSize:
    """From OME's attributes, whose unit is the micrometre unless they name another."""
    names = [f"PhysicalSize{axis}" for axis in "ZYX"]
    return stated([entries.get(name) for name in names], [entries.get(f"{name}Unit", "um") for name in names])


def voxel_size(pixels: ElementTree.Element) -> VoxelSize:
    """An image's voxel size. Without a distance between its slices, their positions may give one."""
    entries: dict[str, Any] = dict(pixels.attrib)
    planes = sorted(pixels.iterfind("{*}Plane[@PositionZ]"), key=lambda plane: int(plane.get("TheZ", 0)))
    positions = [float(plane.attrib["PositionZ"]) for plane in planes]
    if "PhysicalSizeZ" not in entries and len(positions) == _size(pixels, "Z") and len(set(positions)) > 1:
        steps = from_coordinates([positions, None, None], [None] * 3)
        if steps.doubt:
            return steps
        entries |= {"PhysicalSizeZ": steps.sizes[0], "PhysicalSizeZUnit": planes[0].get("PositionZUnit")}
    return from_physical_sizes(entries)


def _size(pixels: ElementTree.Element, axis: str) -> int:
    return abs(int(pixels.get(f"Size{axis}", 1)))
