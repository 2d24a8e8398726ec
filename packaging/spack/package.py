"""The Spack recipe. doc/install.md shows how to use it."""

from spack.package import EnvironmentModifications, conflicts, depends_on, license, variant, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Galmap(MakefilePackage):
    """Paints galaxies onto dark matter halos, and measures galaxies from photometry."""

    has_code = False  # built from a checkout, by `spack dev-build`

    license("MIT")
    version("1.0.0")

    variant("parquet", default=False, description="Read and write Parquet files")
    variant("cuda", default=False, description="Paint and fit on NVIDIA GPUs")

    conflicts("%gcc@:15")
    conflicts("%clang@:21")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("pkgconfig", type="build")
    # Header-only, but the compiler wrapper adds -I only for dependencies of type "link".
    depends_on("random123", type=("build", "link"))
    depends_on("fast-float", type=("build", "link"))
    depends_on("mpi")
    depends_on("hdf5@1.10.7:+mpi")
    depends_on("libyaml")
    depends_on("cfitsio")
    depends_on("zlib-api")
    depends_on("libdeflate")
    depends_on("gsl")
    depends_on("arrow+parquet+snappy+zstd", when="+parquet")
    depends_on("cuda", when="+cuda")
    depends_on("python@3.11:", type="run")
    depends_on("py-astropy", type="run")
    depends_on("py-h5py", type="run")
    depends_on("py-matplotlib", type="run")
    depends_on("py-numpy", type="run")
    depends_on("py-pyarrow", type="run")

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        env.prepend_path("PYTHONPATH", self.prefix.share.galmap.src.python)

    @property
    def build_targets(self) -> list[str]:
        spec = self.spec
        return [
            f"CC={spec['mpi'].mpicc}",
            "MPI_PKG=",
            "HDF5_PKG=hdf5",
            f"ARROW={spec['arrow'].prefix if spec.satisfies('+parquet') else ''}",
            f"NVCC={spec['cuda'].prefix.bin.nvcc if spec.satisfies('+cuda') else ''}",
        ]

    @property
    def install_targets(self) -> list[str]:
        return [*self.build_targets, "install", f"PREFIX={self.prefix}"]
