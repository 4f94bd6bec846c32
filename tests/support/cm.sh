# shellcheck shell=bash
# For scripts that run stock rdma_cm programs and middleware.
# shellcheck source=tests/support/tap.sh
. "$(dirname "${BASH_SOURCE[0]}")/tap.sh"

# The address of the first NIC of the daemon at RNICEMU_SOCKET.
nic_address() {
	rnicemu show nics --json | jq -r '.[0].addr'
}

# counter NAME: of the first NIC.
counter() {
	rnicemu show counters --json | jq ".[0].$1"
}

# carried BYTES: fails unless the first NIC has received as much payload.
carried() {
	local bytes
	bytes=$(counter port_rcv_data)
	((bytes >= $1)) || fail "only $bytes bytes crossed the NIC, not $1"
}

cm_listens() {
	grep -q 'rdma_cm: listening on' "$server_log"
}

# serve MODEL COMMAND...: starts a daemon, and on it a server that listens through rdma_cm. ADDRESS
# in the command stands for $server_address, which this sets.
serve() {
	start_daemon --nic "$1"
	shift
	server_log=$daemon_log
	server_address=$(nic_address)
	start_server "${@/ADDRESS/$server_address}"
	await_server cm_listens
}
