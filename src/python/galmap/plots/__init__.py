"""Plots of galmap's outputs. `report.PLOT_GENERATORS` maps each file kind to its module."""
