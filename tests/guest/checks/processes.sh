# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# A guest and processes of the host, whose NICs are on the same switch.

# meets_process GUEST_ADDRESS PROCESS_ADDRESS: with each as the server in turn.
meets_process() {
	guest 1 ping_once "$2"
	rping_between host 1 "$2"
	rping_between 1 host "$1"
}

datagrams_pass() {
	meet 1 host cm udaddy -b "$1" -- udaddy -s "$1"
	contains "$client_output" 'return status 0'
}

guest_check 'processes: ping and rping with mlx5' meets_process 192.0.2.1 192.0.2.101
guest_check 'processes: ping and rping with hns' meets_process 198.51.100.1 198.51.100.101
guest_check 'processes: ping and rping with hns over IPv6' meets_process 2001:db8::1 2001:db8::101
guest_check 'processes: udaddy with hns' datagrams_pass 198.51.100.1
