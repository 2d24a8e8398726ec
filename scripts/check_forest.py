"""Scores a forest's held-out rows independently, against scikit-learn's default extra trees.

scikit-learn gets the same training rows and the logarithms of the same inputs, and trains one
forest per target on the rows where that target is nonzero. The exit status is 1 if its RMSE is
lower for any target.
"""

import argparse
import sys

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy.stats import ks_2samp
from sklearn.ensemble import ExtraTreesRegressor

FloatArray = NDArray[np.float64]


def read_scaled(group: h5py.Group, name: str) -> FloatArray:
    """Returns log10 of a column, with NaN for zeros. Magnitudes are returned unchanged."""
    values = group[name][:].astype(float)
    return values if name.startswith("mag_") else np.log10(np.where(values > 0, values, np.nan))


def read_inputs(file: h5py.File, group: str) -> FloatArray:
    columns = []
    for name in file["Model/inputs"].asstr()[:]:
        training_values, values = file["Training"][name][:], file[group][name][:]
        if training_values.min() >= 0 and training_values.max() > 0:
            values = np.log10(np.maximum(values, training_values[training_values > 0].min() / 2))
        columns.append(values)
    return np.column_stack(columns)


def compute_test_rmses(file: h5py.File, target: str) -> tuple[float, float]:
    """Returns the test RMSE of the stored forest's mean, and that of scikit-learn."""
    training_values, truth = (
        read_scaled(file["Training"], target),
        read_scaled(file["Test/Truth"], target),
    )
    baseline = ExtraTreesRegressor(n_jobs=-1, random_state=0)
    baseline.fit(
        read_inputs(file, "Training")[np.isfinite(training_values)],
        training_values[np.isfinite(training_values)],
    )
    galmap_mean = read_scaled(file["Test/Predicted"], f"{target}_mean")
    baseline_mean = baseline.predict(read_inputs(file, "Test/Truth"))
    return np.sqrt(np.nanmean((galmap_mean - truth) ** 2)), np.sqrt(
        np.nanmean((baseline_mean - truth) ** 2)
    )


def read_colour(group: h5py.Group, suffix: str = "") -> FloatArray:
    return read_scaled(group, f"mag_g{suffix}") - read_scaled(group, f"mag_r{suffix}")


def compute_ks_distance(first: FloatArray, second: FloatArray) -> float:
    return float(ks_2samp(first[np.isfinite(first)], second[np.isfinite(second)]).statistic)


def compute_ssfr_scatter(group: h5py.Group, suffix: str = "") -> float:
    """Returns the sSFR scatter in dex, in 0.25 dex bins of stellar mass above 1e8 Msun."""
    log_mass = read_scaled(group, f"stellar_mass{suffix}")
    ssfr = read_scaled(group, f"sfr{suffix}") - log_mass
    is_selected = np.isfinite(ssfr) & (log_mass > 8)
    _, bins = np.unique(np.floor(4 * log_mass[is_selected]), return_inverse=True)
    means = np.bincount(bins, ssfr[is_selected]) / np.bincount(bins)
    return float(np.std(ssfr[is_selected] - means[bins]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forest", help="written by train, with test_fraction above 0")
    parser.add_argument("targets", nargs="*", help="by default all")
    arguments = parser.parse_args()
    with h5py.File(arguments.forest) as file:
        if "Test" not in file:
            parser.error(f"{arguments.forest} has no held-out rows")
        truth, painted = file["Test/Truth"], file["Test/Predicted"]
        print("| Target | RMSE | scikit-learn | KS of draws | KS of means |\n|---|--:|--:|--:|--:|")
        is_worse = False
        for target in arguments.targets or file["Scores/target"].asstr()[:]:
            galmap_rmse, baseline_rmse = compute_test_rmses(file, target)
            is_worse |= galmap_rmse > baseline_rmse
            true_values = read_scaled(truth, target)
            draw_distance = compute_ks_distance(true_values, read_scaled(painted, target))
            mean_distance = compute_ks_distance(
                true_values, read_scaled(painted, f"{target}_mean")[np.isfinite(true_values)]
            )
            print(
                f"| {target} | {galmap_rmse:.3f} | {baseline_rmse:.3f} "
                f"| {draw_distance:.3f} | {mean_distance:.3f} |"
            )
        if "mag_g_mean" in painted and "mag_r_mean" in painted:
            true_values = read_colour(truth)
            draw_distance = compute_ks_distance(true_values, read_colour(painted))
            mean_distance = compute_ks_distance(
                true_values, read_colour(painted, "_mean")[np.isfinite(true_values)]
            )
            print(f"| g - r | | | {draw_distance:.3f} | {mean_distance:.3f} |")
        if "sfr_mean" in painted and "stellar_mass_mean" in painted:
            print(
                f"\nScatter of sSFR at fixed stellar mass: "
                f"true {compute_ssfr_scatter(truth):.3f} dex, "
                f"draws {compute_ssfr_scatter(painted):.3f}, "
                f"means {compute_ssfr_scatter(painted, '_mean'):.3f}"
            )
    return int(is_worse)


if __name__ == "__main__":
    sys.exit(main())
