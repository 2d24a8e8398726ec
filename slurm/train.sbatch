#!/usr/bin/env bash
# Trains a forest.
#
#   slurm/submit slurm/train.sbatch PARAMS.yml
#SBATCH --job-name=galmap-train --nodes=1 --time=00:30:00
#SBATCH --requeue --open-mode=append --signal=USR1@300
set -euo pipefail

# Slurm runs a copy of this script, so get the original path from scontrol.
script=$(grep -om1 'Command=.*\.sbatch' <<<"$(scontrol show job "$SLURM_JOB_ID")")
source "$(dirname "${script#Command=}")/launch.sh"

launch train "$@"
