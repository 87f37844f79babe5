#!/usr/bin/env bash
# `sbatch infra/slurm/train.sbatch OPTIONS` is `storycloze run --untracked OPTIONS`, over as many jobs as it takes.
# Options given to sbatch itself, such as --nodes=2 or --time=24:00:00, go over these.
#SBATCH --job-name=storycloze
#SBATCH --gpus-per-node=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

if [[ " $* " == *" --force"* ]]; then
  echo "error: --force would start its stage afresh in each job. Change a setting, such as the seed, instead." >&2
  exit 2
fi

if command -v storycloze >/dev/null; then
  run=(storycloze run --untracked)
else
  run=(python3 -m storycloze run --untracked) # From a checkout that is not installed.
fi

if [ "${SLURM_JOB_NUM_NODES:-1}" -gt 1 ]; then
  first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
  meeting="--rdzv-backend=c10d,--rdzv-endpoint=$first:$((20000 + SLURM_JOB_ID % 10000)),--rdzv-id=$SLURM_JOB_ID"
  run=(srun --cpus-per-task="$SLURM_CPUS_PER_TASK" "${run[@]}")
  run+=(--set "compute.torchrun=--nnodes=$SLURM_JOB_NUM_NODES,$meeting")
fi

# In the background, since bash runs a trap only between commands.
"${run[@]}" "$@" &
launcher=$!

# srun passes USR1 on to its tasks, whereas on TERM it would kill them.
warned=false
trap 'warned=true; kill -USR1 $launcher' USR1
trap 'kill -USR1 $launcher' TERM

# A trap ends the wait, but the checkpoint is still to be written.
while kill -0 $launcher 2>/dev/null; do wait $launcher; done
wait $launcher
status=$?

if $warned && [ $status -ne 0 ]; then
  echo "The time is nearly up. Job $SLURM_JOB_ID goes back into the queue, and will resume." >&2
  exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
