"""Bars and hinges: their mesh, energy, forces, stiffness and equilibria. Units are SI."""
