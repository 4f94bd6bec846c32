#!/bin/bash
# Stock perftest over RC, within a NIC, between NICs and between daemons.
# shellcheck source=tests/data/perftest-lib.sh
. "$(dirname "$0")/perftest-lib.sh"

for topology in mlx5 hip08 hip09 mlx5+mlx5 mlx5+hip08 hip08+mlx5 mlx5/mlx5 hip09/mlx5 mlx5/hip08; do
	for test in {write,read,send,atomic}_{bw,lat}; do
		perftest "$topology" "$test"
	done
done

for topology in mlx5 hip08 mlx5+hip09 hip08/mlx5; do
	for test in {write,read,send,atomic}_bw; do
		perftest "$topology" "$test" -b
		perftest "$topology" "$test" -q 8
	done
	for test in {read,send,atomic}_{bw,lat}; do
		perftest "$topology" "$test" -e
	done
	for test in {write,read,send}_{bw,lat}; do
		perftest "$topology" "$test" -a
	done
done
finish
