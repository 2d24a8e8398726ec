#!/usr/bin/env bash
# Paints a catalogue the size of MDPL2.
#
#   slurm/submit [--gpu] slurm/paint.sbatch PARAMS.yml
#SBATCH --job-name=galmap-paint --nodes=2 --time=01:00:00
#SBATCH --requeue --open-mode=append --signal=USR1@300
set -euo pipefail

# Slurm runs a copy of this script, so get the original path from scontrol.
script=$(grep -om1 'Command=.*\.sbatch' <<<"$(scontrol show job "$SLURM_JOB_ID")")
source "$(dirname "${script#Command=}")/launch.sh"

launch paint "$@"
