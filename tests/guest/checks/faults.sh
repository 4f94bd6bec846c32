# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# Fault rules on the traffic of guests.

# with_rules COMMAND...: no rule outlasts it.
with_rules() {
	local status
	set +e
	(
		set -e
		"$@"
	)
	status=$?
	rnicemu fault --clear
	return $status
}

hw_counter() {
	cat "$port/hw_counters/$1"
}

bad_link_changes_no_data() {
	local before
	before=$(guest 1 hw_counter out_of_sequence)
	rnicemu fault drop,every=97 duplicate,every=89 reorder,every=83 corrupt,every=79
	rping_between 2 1 192.0.2.2
	(($(guest 1 hw_counter out_of_sequence) > before)) || fail 'the guest counted no lost packet'
	(($(counter mlx5_1 rx_icrc_encapsulated) > 0)) || fail 'no packet was corrupt'
}
guest_check 'faults: RC survives loss, duplicates, reordering and corruption' \
	with_rules bad_link_changes_no_data

marks_bring_cnps() {
	rnicemu fault ecn
	rping_between 2 1 192.0.2.2
	(($(guest 2 hw_counter np_ecn_marked_roce_packets) > 0)) || fail 'the guest counted no mark'
	(($(guest 2 hw_counter np_cnp_sent) > 0)) || fail 'the guest sent no CNP'
	(($(guest 1 hw_counter rp_cnp_handled) > 0)) || fail 'its peer handled no CNP'
}
guest_check "faults: ecn moves the guests' congestion counters" with_rules marks_bring_cnps

cm_repeats_itself() {
	rnicemu fault drop,qp=1,count=1,nic=mlx5_0,opcode=send
	rping_between 2 1 192.0.2.2
	equal "$(rnicemu fault | awk 'END { print $4 }')" 1
}
guest_check "faults: qp=1 drops a message of the guest's CM" with_rules cm_repeats_itself

# writer_fails RULE PATTERN
writer_fails() {
	start_writer
	rnicemu fault "$1,nic=mlx5_0,qp=$qp"
	! wait "$writer_pid" || fail 'the writer did not fail'
	contains "$(<writer.out)" "$2"
}
guest_check 'faults: status= fails a request' with_rules writer_fails status=rem_access_err \
	'remote access error'
guest_check 'faults: fatal=qp flushes a QP' with_rules writer_fails fatal=qp 'Flushed'

has_logged() {
	[[ $(dmesg) == *"$1"* ]]
}

driver_hears_of_a_failed_cq() {
	start_writer
	rnicemu fault "fatal=cq,nic=mlx5_0,qp=$qp"
	guest 1 wait_until has_logged 'CQ error on CQN'
}
guest_check 'faults: fatal=cq is an event for the driver' with_rules driver_hears_of_a_failed_cq

verb_fails() {
	rnicemu fault fail=create_qp,nic=mlx5_0,errno=ENOMEM
	exits 1 guest 1 "$build/tests/guest/client" hold
	contains "$output" 'Cannot allocate memory'
}
guest_check 'faults: fail= fails a firmware command' with_rules verb_fails
