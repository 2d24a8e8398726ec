"""An independent calculation of model photometry, by brute force on fine grids."""

import struct
from dataclasses import dataclass

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from scipy.integrate import trapezoid

BAND_NAMES = ["u", "B", "V", "r", "i", "z", "Y", "J", "H", "K", "ch1", "ch2"]


def get_mock_filters(band_names=BAND_NAMES):
    return {name: f"spectra/{name}.res" for name in band_names}


def read_records(path):
    data, records, offset = path.read_bytes(), [], 0
    while offset < len(data):
        (length,) = struct.unpack_from("<i", data, offset)
        records.append(data[offset + 4 : offset + 4 + length])
        offset += length + 8
    return records


def join_records(records, marker="<i"):
    return b"".join(struct.pack(marker, len(r)) + r + struct.pack(marker, len(r)) for r in records)


def parse_first_array(record):
    (count,) = struct.unpack_from("<i", record)
    return np.frombuffer(record, "<f4", count, 4).astype(float)


def format_ascii(records):
    """Returns the records of a binary .ised as the text of an .ised_ASCII."""

    def format_record(record):
        values = parse_first_array(record)
        return f"{len(values)} " + " ".join(f"{value:.8E}" for value in values)

    age_count = len(parse_first_array(records[0]))
    description = records[0][-88:-8].decode()
    header = [
        format_record(records[0]),
        "0.1 100.0 0",
        "1 0 0 0 0 0 0 1 1 -2 F",
        *[description] * 3,
    ]
    spectra = [format_record(record) + " 2 0.5 0.5" for record in records[2 : 2 + age_count]]
    return "\n".join(
        [
            *header,
            format_record(records[1]),
            *spectra,
            *map(format_record, records[2 + age_count :]),
        ]
    )


@dataclass
class Population:
    age: np.ndarray
    wavelength: np.ndarray
    luminosity: np.ndarray
    series: np.ndarray

    @classmethod
    def read(cls, path):
        age, wavelength, *arrays = map(parse_first_array, read_records(path))
        return cls(age, wavelength, np.array(arrays[: len(age)]), np.array(arrays[len(age) :]))

    def compute_mass_fractions(self, shape, tau, age):
        """Returns the fraction of the formed mass at each stored age, and the current SFR."""
        rate = {
            "exponential": lambda t: np.exp(-t / tau),
            "delayed": lambda t: t * np.exp(-t / tau),
            "constant": np.ones_like,
            "burst": lambda t: t * np.exp(-t / tau) * np.where(age - t < min(1e8, age / 4), 5, 1),
            "quenched": lambda t: t * np.exp(-t / tau) * np.where(t > 0.7 * age, 0.003, 1),
        }[shape]
        return self.integrate_history(rate, age, [min(1e8, age / 4), 0.3 * age])

    def integrate_history(self, rate, age, discontinuities=()):
        """As compute_mass_fractions, for the SFR rate(t). `discontinuities` are stellar ages."""
        edges = np.union1d(np.linspace(0, age, 4000), [*self.age[self.age < age], *discontinuities])
        midpoints = (edges[1:] + edges[:-1]) / 2
        mass = rate(age - midpoints) * np.diff(edges)
        position = np.interp(midpoints, self.age, np.arange(len(self.age)))
        lower_index, age_count = position.astype(int), len(self.age)
        fractions = np.bincount(lower_index, mass * (1 + lower_index - position), age_count)
        fractions += np.bincount(lower_index + 1, mass * (position - lower_index), age_count)
        return fractions / mass.sum(), rate(np.float64(age)) / mass.sum()


def evaluate_calzetti(wavelength):
    def evaluate_formula(angstrom):
        x = 1e4 / angstrom
        blue = -2.156 + 1.509 * x - 0.198 * x**2 + 0.011 * x**3
        return 2.659 * np.where(angstrom < 6300, blue, -1.857 + 1.040 * x) + 4.05

    clipped = np.clip(wavelength, 1200, 22000)
    slope = np.where(wavelength < 1200, -0.011388, -5.740e-5)
    return np.maximum(0, evaluate_formula(clipped) + slope * (wavelength - clipped))


def compute_distance_modulus(z, h=0.7, omega_m=0.3):
    return FlatLambdaCDM(100 * h, omega_m).distmod(z).value if z > 0 else 0.0


def compute_absolute_magnitude(wavelength, spectrum, curve, z):
    """Returns the apparent AB magnitude minus the distance modulus."""
    observed = np.linspace(curve[0, 0], curve[-1, 0], 3000)
    response = np.interp(observed, *curve.T)
    luminosity = np.interp(observed / (1 + z), wavelength, spectrum) * 3.826e33
    f_nu = luminosity / (4 * np.pi * 3.0856776e19**2 * (1 + z)) * observed**2 / 2.99792458e18
    mean = trapezoid(f_nu * response / observed) / trapezoid(response / observed)
    return -2.5 * np.log10(mean) - 48.6
