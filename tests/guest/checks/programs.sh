# shellcheck shell=bash disable=SC2154 # drivers.sh sources this
# Stock programs, with the server in the client's guest or in the other one.

places=('' 'in one guest' 'between two')
turn=0

# somewhere NAME FUNCTION ARGUMENT...: FUNCTION gets the server's guest first. The two take turns,
# unless TEST_FULL asks for both.
somewhere() {
	local server servers=($((2 - turn++ % 2)))
	[[ ! ${TEST_FULL:-} ]] || servers=(1 2)
	for server in "${servers[@]}"; do
		guest_check "programs: $1 ${places[server]}" "$2" "$server" "${@:3}"
	done
}

# both SERVER_GUEST PORT|cm EXPECTED ADDRESS_OPTION COMMAND...: the client adds the server's address.
both() {
	meet "$1" 1 "$2" "${@:5}" -- "${@:5}" ${4:+"$4"} "192.0.2.$1"
	contains "$client_output" "$3"
	lacks "$client_output$server_output" 'invalid data|verification failed'
}

# perftest keeps an XRC domain under a fixed name in /tmp, where the host may be using it too.
with_own_tmp() {
	unshare --mount sh -c 'mount -t tmpfs tmp /tmp && exec "$@"' - "$@"
}

# measures SERVER_GUEST TEST OPTION...: ib_TEST prints a row, or with -a one for each size.
measures() {
	local server=$1 test=$2 place=18515 iterations=20 rows=1 row='^ *[0-9]+\s+[1-9][0-9]*\s'
	local command=("ib_$test")
	shift 2
	[[ " $* " != *' XRC '* ]] || command=(with_own_tmp "ib_$test")
	[[ " $* " != *' -a '* ]] || iterations=5 rows=23 patience=$((5 * patience))
	[[ " $* " != *' -R '* ]] || place=cm
	both "$server" $place "$row" '' "${command[@]}" -F -n $iterations "$@"
	equal "$(grep -Ec "$row" <<<"$client_output")" $rows
}

perftest() {
	somewhere "ib_$*" measures "$@"
}

for test in {write,read,send,atomic}_{bw,lat}; do
	perftest "$test"
	# Each verb gets both places.
	[[ $test == *_bw ]] || ((++turn))
done
perftest write_bw -b -q 8
perftest send_bw -e --use-srq
perftest write_bw -c UC -s 4096
perftest send_bw -c UD
perftest send_bw -c XRC
perftest read_bw -R
perftest write_bw -x "$gid_v1"
perftest send_lat -c UD -x "$gid_v1"
if [[ ${TEST_FULL:-} ]]; then
	for test in {write,read,send,atomic}_bw; do
		perftest "$test" -b
		perftest "$test" -q 8
	done
	for test in {read,send,atomic}_{bw,lat}; do
		perftest "$test" -e
	done
	for test in {write,read,send}_bw; do
		perftest "$test" -a
	done
	for test in {write,read,atomic}_bw send_lat; do
		perftest "$test" -c XRC
	done
	perftest send_lat -a
	perftest send_bw -c UC -s 4096
	perftest write_lat -c UC -s 4096
	perftest send_bw -R -c UD -s 1024
fi

pingpong() {
	both "$1" 18515 '^20 iters in|^success$' '' "ibv_$2_pingpong" -n 20 "${@:3}"
}
somewhere 'ibv_rc_pingpong -e -N' pingpong rc -g "$gid_v2" -c -e -N -s 70000
somewhere 'ibv_rc_pingpong over RoCE v1' pingpong rc -g "$gid_v1" -c
somewhere 'ibv_uc_pingpong' pingpong uc -g "$gid_v2" -c
somewhere 'ibv_ud_pingpong' pingpong ud -g "$gid_v2" -c -s 1000
somewhere 'ibv_srq_pingpong' pingpong srq -g "$gid_v2" -c -e
somewhere 'ibv_xsrq_pingpong' pingpong xsrq -g "$gid_v2" -e
somewhere 'ucmatose' both cm 'return status 0' -s ucmatose -c 5 -m
somewhere 'udaddy' both cm 'return status 0' -s udaddy -c 3

for server in 1 2; do
	guest_check "programs: rping -V ${places[server]}" rping_between $server 1 192.0.2.$server
done
guest_check 'programs: rping -V over IPv6' rping_between 2 1 2001:db8::2
guest_check 'programs: rstream verifies 14 MB between two' both 2 cm '^custom' -s \
	rstream -S 700000 -C 5 -I 2 -T v -T b

guest_check 'programs: data reaches both ends of a region of 5 GiB' guest 1 "$build/tests/guest/client" large
