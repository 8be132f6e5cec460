#!/usr/bin/env bash
# benchmarks/zero.sh [RATE] [KEY=VALUE]…   two CPU ranks under each ZeRO stage, on a free link and on one limited to RATE
# Each rank has a network namespace of its own, joined only to the other's. That needs root, and iproute2.
set -euo pipefail
rate=${1:-1500mbit}
spaces=("slgan$$-0" "slgan$$-1")
trap 'for space in "${spaces[@]}"; do ip netns delete "$space"; done' EXIT
for space in "${spaces[@]}"; do ip netns add "$space"; done
ip link add name wire netns "${spaces[0]}" type veth peer name wire netns "${spaces[1]}"
for rank in 0 1; do
    ip -n "${spaces[rank]}" address add "192.0.2.$((rank + 1))/24" dev wire
    for link in lo wire; do ip -n "${spaces[rank]}" link set "$link" up; done
done

export HF_HUB_OFFLINE=1 # the namespaces reach no hub, so an earlier run must have cached the encoder
export WORLD_SIZE=2 MASTER_ADDR=192.0.2.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=wire DS_ACCELERATOR=cpu OMP_NUM_THREADS=1
for stage in 1 2 3; do
    for rank in 0 1; do
        RANK=$rank ip netns exec "${spaces[rank]}" python -m benchmarks.zero "$stage" "$rate" "${@:2}" &
    done
    wait -n && wait -n
done
