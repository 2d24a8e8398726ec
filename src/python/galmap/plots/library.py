"""Plots of a model library."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from astropy.cosmology import FlatLambdaCDM

from .quantities import MIN_LOG_SSFR, get_floor
from .source import Array, Source
from .style import PAGE_WIDTH, Plot, create_panels, escape_label, set_plain_ticks

LABELS = {
    "log_stellar_mass": r"$\log\,(M_\star\,/\,\mathrm{M_\odot})$",
    "log_formed_mass": r"$\log\,(M_\mathrm{formed}\,/\,\mathrm{M_\odot})$",
    "log_sfr": r"$\log\,(\mathrm{SFR}\,/\,\mathrm{M_\odot\,yr^{-1}})$",
    "log_ssfr": r"$\log\,(\mathrm{sSFR}\,/\,\mathrm{yr^{-1}})$",
    "log_age": r"$\log\,(\mathrm{age}\,/\,\mathrm{yr})$",
    "ebv": r"$E(B-V)$",
    "redshift": "Redshift",
}
MAX_MODEL_COUNT = 30_000


def format_label(name: str) -> str:
    return LABELS.get(name, escape_label(name))


def plot_colours(source: Source, z: float, magnitude: Array, subsample: Array) -> Plot:
    bands = [escape_label(name) for name in source.read_strings("Bands/name")]
    blue, middle, red = 0, len(bands) // 2 - (len(bands) > 3), len(bands) - 1 - len(bands) // 5
    x, y = magnitude[:, middle] - magnitude[:, red], magnitude[:, blue] - magnitude[:, middle]
    ssfr = source["Models/sfr"] / source["Models/stellar_mass"]
    properties = {
        "log_age": np.log10(source["Models/age"]),
        "log_ssfr": np.log10(np.maximum(ssfr, 10.0**MIN_LOG_SSFR)),
        "ebv": source["Models/ebv"],
    }
    order = np.random.default_rng(0).permutation(len(x))
    figure, axes = create_panels(1, 3, (PAGE_WIDTH, 3.0), sharex=True, sharey=True)
    for (name, values), ax in zip(properties.items(), axes, strict=True):
        scatter = ax.scatter(x[order], y[order], 2, values[subsample][order], linewidths=0)
        extend: Any = "min" if values.min() <= get_floor(name) else "neither"
        figure.colorbar(scatter, ax=ax, location="top", label=format_label(name), extend=extend)
        ax.set_xlabel(f"{bands[middle]} $-$ {bands[red]}")
    axes[0].set_ylabel(f"{bands[blue]} $-$ {bands[middle]}")
    caption = (
        f"Observed AB colours at z = {z:.3g} of the models that are younger than the Universe."
    )
    if ssfr.min() < 10.0**MIN_LOG_SSFR:
        caption += f" A log sSFR below {MIN_LOG_SSFR} has the colour of that value."
    return Plot("colours", "The models' colours", caption, figure)


def plot_seds(source: Source, z: float, magnitude: Array, subsample: Array) -> Plot:
    wavelength = source["Bands/wavelength"] / 1e4
    order = np.argsort(wavelength)
    age, ebv = np.log10(source["Models/age"][subsample]), source["Models/ebv"][subsample]
    tau = source["Models/tau"][subsample]
    figure, (ax,) = create_panels(size=(0.7 * PAGE_WIDTH, 3.7))
    for age_quantile, reddening in [(0, 0), (0.5, 0), (1, 0), (0, 0.4), (0.5, 0.4), (1, 0.4)]:
        target = np.quantile(age, age_quantile)
        model = np.argmin(np.abs(age - target) + 10 * np.abs(ebv - reddening))
        text = f"{10 ** (age[model] - 9):.2g} Gyr, $E(B-V)$ = {ebv[model]:.2g}"
        if np.isfinite(tau[model]):
            text += rf", $\tau$ = {tau[model] / 1e9:.2g} Gyr"
        style = {"color": f"C{round(2 * age_quantile)}", "linestyle": "--" if reddening else "-"}
        ax.plot(wavelength[order], magnitude[model, order] - 25, marker=".", label=text, **style)
    ax.set(xscale="log", xlabel=r"Observed wavelength ($\mu$m)", ylabel="AB magnitude")
    set_plain_ticks(ax.xaxis)
    ax.invert_yaxis()
    figure.legend(fontsize=8, loc="outside upper center", ncols=2)
    caption = f"Some of the models at z = {z:.3g}, each having formed 10¹⁰ solar masses of stars."
    return Plot("models", "Spectral energy distributions", caption, figure)


def generate_plots(source: Source) -> Iterator[Plot]:
    redshifts = source["Redshifts"]
    middle = len(redshifts) // 2
    models = source.file["Models/magnitude"]
    # A prime stride avoids aliasing with the grid's axis lengths.
    step = next(
        stride for stride in (1, 11, 37, 101, 997) if models.shape[1] <= stride * MAX_MODEL_COUNT
    )
    cosmology = source.read_attributes("Cosmology")
    universe_age = FlatLambdaCDM(100 * cosmology["h"], cosmology["Omega_m"]).age(redshifts[middle])
    # No fit uses a model that is older than the Universe.
    ages = source["Models/age"][::step]
    is_allowed = ages <= max(universe_age.to_value("yr"), ages.min())
    subsample, magnitude = step * np.flatnonzero(is_allowed), models[middle, ::step][is_allowed]
    if models.shape[2] >= 3:
        yield plot_colours(source, redshifts[middle], magnitude, subsample)
    if np.all(np.isfinite(source["Bands/wavelength"])):
        yield plot_seds(source, redshifts[middle], magnitude, subsample)
