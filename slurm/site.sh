# Your cluster's settings, shared by every job script. GALMAP_SITE may name another copy.

account=       # empty selects the default account or partition
cpu_partition=
gpu_partition=

cores_per_node=128  # physical cores, not hyperthreads
threads_per_rank=16 # on CPU nodes; one rank for each NUMA domain is best
gpus_per_node=4     # on GPU nodes, one rank for each
threads_per_gpu=16

mpi=pmix          # see `srun --mpi=list`
lustre_stripes=24 # for output_folder: 8 above 1 GB, 24 above 10 GB, 72 above 100 GB
output_folder=output

program=$(command -v galmap || echo "$PWD/build/galmap")

load_modules() {
    : # module load gcc openmpi hdf5-parallel gsl cfitsio
}
