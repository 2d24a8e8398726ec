# Sourced by every job script. `launch STAGE PARAMS.yml [GALMAP_OPTION]...` runs galmap on the
# allocation, and requeues the job if it stops at a checkpoint.

source "${GALMAP_SITE:-$(dirname "${BASH_SOURCE[0]}")/site.sh}"
load_modules

launch() {
    local core_count=${SLURM_CPUS_PER_TASK:-1} job_id=$SLURM_JOB_ID status=0 should_requeue=true
    local log options=()
    export OMP_NUM_THREADS=$core_count OMP_PLACES=cores OMP_PROC_BIND=close
    # With one GPU allocated per rank, a fallback to the CPU must be an error.
    [[ -z ${SLURM_GPUS_PER_TASK:-} ]] || options+=(--set device=gpu)
    ((${SLURM_RESTART_COUNT:-0} == 0)) || options+=(--resume)

    # A new file inherits its directory's striping.
    if command -v lfs >/dev/null && mkdir -p "$output_folder"; then
        lfs setstripe --stripe-count "$lustre_stripes" "$output_folder" || true
    fi

    # srun does not inherit --cpus-per-task from sbatch. --kill-on-bad-exit=0 lets every rank exit
    # with galmap's status; --wait is the timeout, in seconds, after the first rank has exited.
    log=$(mktemp)
    srun --mpi="$mpi" --cpus-per-task="$core_count" --cpu-bind=cores --kill-on-bad-exit=0 --wait=60 \
        "$program" "$@" "${options[@]}" | tee "$log" || status=$?

    # Do not requeue a job that the user stopped with a stop file.
    if grep -q 'because the stop file' "$log"; then
        should_requeue=false
    elif grep -q 'without progress, because' "$log"; then
        should_requeue=false
        echo "not requeued: the job was signalled while loading its inputs; increase --time" >&2
    fi
    rm "$log"
    if ((status == 3)) && $should_requeue; then
        # One task has the same job id as the array, so requeue by ARRAY_TASK.
        [[ -z ${SLURM_ARRAY_JOB_ID:-} ]] || job_id=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
        scontrol requeue "$job_id"
    fi
    return $status
}
