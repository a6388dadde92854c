"""The periodic element tensor from muGrid, which has the parts for it but no conductivity call."""

import numpy as np

from kappafold.micro.elasticity.voigt import from_strain


def conductivity(image, values, tolerance, dtype=np.float32):
    """The (d, d) tensor for labels 0, 1, ... of conductivity `values`, at a relative residual of `tolerance`.

    It is read from the energy and, by default, computed in single precision: the fastest way that muGrid offers.
    """
    import muGrid
    from muGrid.Preconditioners import FourierPreconditioner
    from muGrid.Solvers import conjugate_gradients

    # muGrid's first axis runs fastest in memory.
    cells = np.asarray(values, dtype)[image].T
    dimensions = cells.ndim
    gradient = muGrid.FEMGradientOperator(dimensions, dtype=dtype)
    engine = muGrid.FFTEngine(cells.shape, ghosts=1, nb_sub_pts={"quad": gradient.nb_quad_pts})
    collection = engine.real_space_collection
    flux = collection.real_field("flux", (dimensions,), "quad", dtype=dtype)
    load, solution, material = (engine.real_space_field(name, dtype=dtype) for name in ("b", "u", "k"))
    # With the ghost cells filled once here, the flux needs no exchange at each step.
    material.p[...] = cells
    engine.communicate_ghosts(material)
    padded, flux_values = material.pg, flux.sg

    def stiffness(field, out):
        engine.communicate_ghosts(field)
        gradient.apply(field, flux)
        np.multiply(flux_values, padded, out=flux_values)
        gradient.transpose(flux, out)

    preconditioner = FourierPreconditioner(engine, _inverse_symbol, dtype=dtype)
    loads, solutions = [], []
    for axis in range(dimensions):
        flux_values[...] = 0
        flux_values[axis] = -padded
        gradient.transpose(flux, load)
        solution.pg[...] = 0
        conjugate_gradients(
            muGrid.Communicator(),
            collection,
            load,
            solution,
            stiffness,
            preconditioner,
            rtol=tolerance,
            maxiter=5000,
        )
        loads.append(load.p.ravel("F").astype(float))
        solutions.append(solution.p.ravel("F").astype(float))
    relief = np.array([[b @ u for u in solutions] for b in loads]) / cells.size
    return (cells.mean(dtype=float) * np.eye(dimensions) - (relief + relief.T) / 2)[::-1, ::-1]


def stiffness(image, phases, tolerance, dtype=np.float32):
    """The Voigt tensor for labels 0, 1, ... with the (Young's modulus, Poisson's ratio) in `phases`.

    It takes muGrid's fused isotropic operator and its reference preconditioner, in single precision by default.
    """
    import muGrid
    from muGrid.Preconditioners import make_reference_stiffness_preconditioner
    from muGrid.Solvers import conjugate_gradients

    cells, d, (young, poisson) = image.T, image.ndim, np.transpose(phases)
    operator, engine = (
        muGrid.IsotropicStiffnessOperator(d, [1.0] * d),
        muGrid.FFTEngine(cells.shape, ghosts=1),
    )
    lame, shear = (engine.real_space_field(name, dtype=dtype) for name in ("lambda", "mu"))
    load, solution = (engine.real_space_field(name, (d,), dtype=dtype) for name in ("b", "u"))
    mu = young / (2 + 2 * poisson)
    for field, values in ((lame, 2 * mu * poisson / (1 - 2 * poisson)), (shear, mu)):
        field.p[...] = values.astype(dtype)[cells]
        engine.communicate_ghosts(field)

    def apply(field, out):
        engine.communicate_ghosts(field)
        operator.apply(field, lame, shear, out)

    preconditioner = make_reference_stiffness_preconditioner(
        engine,
        dtype=dtype,
        element=muGrid.FEMElement.q1,
        grid_spacing=[1.0] * d,
        lambda_ref=float(lame.p.mean()),
        mu_ref=float(shear.p.mean()),
    )
    strains, stresses = from_strain(np.eye(3 * d - 3))[:, ::-1, ::-1].reshape(-1, d * d), []
    for strain in strains:
        operator.apply_macro_rhs(lame, shear, (-strain).tolist(), load)
        solution.pg[...] = 0
        fields = (engine.real_space_collection, load, solution)
        conjugate_gradients(
            muGrid.Communicator(), *fields, apply, preconditioner, rtol=tolerance, maxiter=5000
        )
        engine.communicate_ghosts(solution)
        stresses.append(operator.average_stress(solution, lame, shear, strain.tolist()))
    return strains @ np.transpose(stresses) / image.size


def _inverse_symbol(engine):
    """The uniform element operator is a sum of products of 1D stiffness and mass stencils."""
    cosines = np.cos(2 * np.pi * engine.fftfreq)
    stiffness, mass = 2 - 2 * cosines, (2 + cosines) / 3
    symbol = mass.prod(axis=0) * (stiffness / mass).sum(axis=0)
    return np.divide(1, symbol, out=np.zeros_like(symbol), where=symbol > 0)
