#!/usr/bin/env bash
# Runs one parameter file, from library to fit, in each task of a job array.
#
#   slurm/submit [--gpu] --array=1-3 slurm/campaign.sbatch a.yml b.yml c.yml [GALMAP_OPTION]...
#SBATCH --job-name=galmap-campaign --nodes=2 --time=04:00:00
#SBATCH --requeue --open-mode=append --signal=USR1@300
set -euo pipefail

# Slurm runs a copy of this script, so get the original path from scontrol.
script=$(grep -om1 'Command=.*\.sbatch' <<<"$(scontrol show job "$SLURM_JOB_ID")")
source "$(dirname "${script#Command=}")/launch.sh"

files=("") # array task ids start at 1
while [[ ${1:--} != -* ]]; do
    files+=("$1")
    shift
done
file=${files[${SLURM_ARRAY_TASK_ID:-0}]:-}
launch run "${file:?no parameter file for this task; use --array=1-N for N parameter files}" "$@"
