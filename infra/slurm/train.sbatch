#!/bin/bash
# Trains on all the nodes of a Slurm job. Activate raypan's Python environment, and then run:
#   sbatch infra/slurm/train.sbatch RECIPE output=FOLDER [KEY=VALUE ...]
# Five minutes before the time limit, training saves a checkpoint and the job requeues itself.
#SBATCH --job-name=raypan
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@300
#SBATCH --open-mode=append
set -euo pipefail

if [[ " $*" != *" output="* ]]; then
    echo "Error: add output=FOLDER, on storage that the nodes share: a requeued job resumes from it" >&2
    exit 2
fi
raypan train "$@" --dry-run

mapfile -t hosts < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN
# This script runs on the first host, which becomes the head node. Use its IP address, because
# Ray's clients can hang on the DNS look-up of a host name.
head=$(python -c 'import ray; print(ray.util.get_node_ip_address())'):6379

# Each Ray node is a job step of its own, so losing one does not end the others. Slurm ends the
# steps when this script ends.
node() {
    srun --nodes=1 --ntasks=1 --overlap --nodelist="$1" \
        python -m raypan.cluster.node "${@:2}" >&2 &
}
node "${hosts[0]}" --head --port=6379 --include-dashboard=false
for host in "${hosts[@]:1}"; do
    node "$host" --address="$head"
done

export RAY_ADDRESS=$head
timeout 600 python - "${#hosts[@]}" <<'END' || { echo "Error: Ray did not start on every node" >&2; exit 1; }
import sys, time, ray
ray.init(logging_level="ERROR")
while len(ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
END

raypan train "$@" &
training=$! out_of_time=false
trap 'out_of_time=true; kill -TERM $training' USR1
trap 'kill -TERM $training' TERM # Cancelled or preempted. Slurm requeues a preempted job itself.

# A signal makes `wait` return while training is still saving, so wait again until it has exited.
while kill -0 $training 2>/dev/null; do
    wait $training || true
done
status=0
wait $training || status=$?
if $out_of_time && ((status != 0)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
