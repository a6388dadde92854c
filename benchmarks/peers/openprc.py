"""One of our runs on OpenPRC's two back ends, with the same bars, hinges, masses and damping.

OpenPRC moves the clamp itself, in the laboratory's frame. Its damping acts on the absolute velocity, so each
vertex also gets the force (damping x mass x the shaker's velocity), which makes it relative as ours is.
"""

import numpy as np
from openprc.demlat.models.barhinge import solver_cpu, solver_jax

from kappafold import origami
from kappafold.origami.simulation.statics import GRAVITY_M_S2

FPS = 25
POSITION_DRIVEN = 2


def elements(sheet):
    """Bars, hinges and options as OpenPRC takes them. Its hinge is (axis, axis, wing, wing), flat at 180 degrees."""
    mechanism = sheet.mechanism
    axes = mechanism.bars[: len(mechanism.hinges)]
    wings = mechanism.triangles[mechanism.hinges].sum(axis=2) - axes.sum(axis=1, keepdims=True)
    bars = {
        "indices": mechanism.bars,
        "stiffness": mechanism.bar_stiffness,
        "rest_length": mechanism.rest_length,
        "damping": 0 * mechanism.rest_length,
    }
    hinges = {
        "indices": np.hstack([axes, wings]),
        "stiffness": mechanism.hinge_stiffness,
        "angle": np.pi - mechanism.rest_angle,
        "damping": 0 * mechanism.rest_angle,
    }
    return bars, hinges, {"gravity": -GRAVITY_M_S2, "global_damping": sheet.paper.damping_per_s}


def inputs(sheet, drive, payload, duration_s, steps_per_frame):
    """The step, the first pose, and for each step the forces and the clamp's targets."""
    step_s = 1 / (FPS * steps_per_frame)
    start = origami.sag(sheet, payload).positions_mm / 1e3
    table = np.outer(drive.displacement_mm(np.arange(round(duration_s / step_s) + 1) * step_s), [0, 0, 1e-3])
    velocity = np.diff(table, axis=0)[:, None] / step_s
    forces = sheet.paper.damping_per_s * sheet.masses_kg(payload)[:, None] * velocity
    return step_s, start, forces, start + table[1:, None]


def jax_run(sheet, drive, payload, duration_s, steps_per_frame):
    """A function that gives (frames, vertices, 3) positions in mm from the compiled rollout."""
    bars, hinges, options = elements(sheet)
    step_s, start, *series = inputs(sheet, drive, payload, duration_s, steps_per_frame)
    roles = np.where(sheet.free, 0, POSITION_DRIVEN)
    rollout = solver_jax.build_rollout(
        len(start), sheet.masses_kg(payload), roles, bars["indices"], hinges["indices"]
    )
    theta = solver_jax.make_theta(bars, hinges, options)
    arrays = [solver_jax.jnp.asarray(array) for array in (start, 0 * start, *series)]

    def run():
        path = np.asarray(rollout(theta, *arrays, step_s)[0])
        return 1e3 * np.concatenate([start[None], path[steps_per_frame - 1 : -1 : steps_per_frame]])

    return run


def numba_run(sheet, drive, payload, duration_s, steps_per_frame):
    """The same from the numba solver, which is stepped from Python.

    It gains energy at any step, so its bars get the damping that cancels this. It takes no force that varies
    by vertex without more calls from Python, so its damping stays absolute.
    """
    step_s, start, _, targets = inputs(sheet, drive, payload, duration_s, steps_per_frame)
    roles = np.where(sheet.free, 0, POSITION_DRIVEN)
    bars, hinges, options = elements(sheet)
    bars["damping"] = bars["stiffness"] * step_s
    solver = solver_cpu.CpuSolver(len(start), sheet.masses_kg(payload), roles, bars, hinges, options)
    held = np.flatnonzero(~sheet.free).tolist()

    def run():
        solver.upload_state(start, 0 * start)
        frames = []
        for step, target in enumerate(targets):
            if step % steps_per_frame == 0:
                frames.append(1e3 * solver.x)
            solver.step(step * step_s, step_s, {n: {"type": "position", "value": target[n]} for n in held})
        return np.array(frames)

    return run
