# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# The commands that look inside, on the traffic of a guest.

hold() {
	"$build/tests/guest/client" hold >held
}

take_held() {
	wait_until test -s held
	cat held && rm held
}

# Sets $qp, $key, $address and $physical, for a QP of guest 1 that keeps on WRITing to its neighbour.
start_writer() {
	guest 1 hold >writer.out &
	# shellcheck disable=SC2034 # for the caller
	writer_pid=$!
	read -r qp key address physical <<<"$(guest 1 take_held)"
	[[ $physical ]] || fail "the writer did not start: $qp $key $address"
}

# row WHAT CONDITION: of guest 1's NIC.
row() {
	rnicemu show "$1" --json | jq -ec ".[] | select(.nic == \"mlx5_0\" and $2)"
}

show_lists_the_objects() {
	start_writer
	contains "$(rnicemu show nics)" '^mlx5_1 .*192\.0\.2\.2'
	equal "$(row qps ".qpn == $qp" | jq -r '"\(.type) \(.state) \(.peer)"')" 'RC RTS 198.51.100.1'
	equal "$(row mrs ".key == \"$key\"" | jq .length)" 65536
	row cqs '.completions > 0'
	row qps '.type == "GSI"'
}
guest_check "inspect: show lists a guest's addresses, QPs, CQs and keys" show_lists_the_objects

top_sees_traffic() {
	contains "$(rnicemu top --count 2 --interval 1)" "^mlx5_0 +$(printf %#x "$qp") +RTS .* [1-9][0-9]* +[1-9][0-9]*\$"
}

top_shows_the_rate() {
	start_writer
	top_sees_traffic
}
guest_check "inspect: top shows a guest's QP at work" top_shows_the_rate

trace_follows_a_request() {
	local step
	start_writer
	output=$(timeout "$patience" rnicemu trace --nic mlx5_0 --qp "$qp" --count 60)
	for step in doorbell 'wqe +.*WRITE' "translate +read .* key $key" 'tx +RC RDMA.WRITE First' \
		'rx +RC Acknowledge' 'cqe .*IBV_WC_SUCCESS'; do
		contains "$output" " $step"
	done
}
guest_check "inspect: trace follows a guest's request from doorbell to CQE" trace_follows_a_request

translate_agrees() {
	start_writer
	contains "$(rnicemu translate --nic mlx5_0 "$key" "$address")" "^PA $physical on mlx5_0\$"
}
guest_check "inspect: translate agrees with the guest's page map" translate_agrees
