#!/usr/bin/env bash
# Fits a survey, resuming from checkpoints in further jobs if necessary.
#
#   slurm/submit [--gpu] slurm/fit.sbatch PARAMS.yml
#SBATCH --job-name=galmap-fit --nodes=8 --time=04:00:00
#SBATCH --requeue --open-mode=append --signal=USR1@300
set -euo pipefail

# Slurm runs a copy of this script, so get the original path from scontrol.
script=$(grep -om1 'Command=.*\.sbatch' <<<"$(scontrol show job "$SLURM_JOB_ID")")
source "$(dirname "${script#Command=}")/launch.sh"

launch fit "$@"
