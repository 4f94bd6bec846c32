#!/bin/bash
# Linux's own mlx5 drivers on the device: all of checks/, in one boot of two guests for each kernel.
# shellcheck source=tests/support/guests.sh
. "$(dirname "$0")/../support/guests.sh"

here=$(realpath "$(dirname "$0")")

for kernel in "${kernels[@]}"; do
	boot "$kernel" --guests 2 --strict --nic mlx5 \
		--nic mlx5,name=process_mlx5,net=192.0.2.101/24 \
		--nic hip09,name=process_hns,net=198.51.100.101/24 \
		--nic hns,name=process_ipv6,net=2001:db8::101/64
	# What is meant to be silent comes before what provokes errors.
	for part in probe netdev programs processes inspect silence multicast faults lifetime; do
		# shellcheck source=/dev/null
		. "$here/checks/$part.sh"
	done
	shut_down 3
done
finish
