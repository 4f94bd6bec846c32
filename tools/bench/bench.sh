#!/bin/bash
# Usage: bench.sh [ROUNDS [MODEL]...]
# Runs stock perftest and its baselines by turns, and prints the median of each figure over the
# rounds, and their ratios. Needs perftest, qperf, ucx-utils, and two idle CPUs.
set -eu -o pipefail

rounds=${1:-3}
models=("${@:2}")
((${#models[@]})) || models=(mlx5 hns)
work=$(mktemp -d)
export LC_ALL=C

clean_up() {
	local pid
	for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
	wait
	rm -rf "$work"
}
trap clean_up EXIT

listening() {
	[[ -n $(ss -Hltn "sport = :$1") ]]
}

free_port() {
	until port=$((10000 + SRANDOM % 22000)) && ! listening "$port"; do :; done
}

# await PID CONDITION...
await() {
	until "${@:2}"; do
		kill -0 "$1"
		sleep 0.02
	done
}

# record NAME: one sample, from standard input.
record() {
	grep -E '^[0-9.e+-]+$' >>"$work/$1.samples"
}

median() {
	sort -g "$work/$1.samples" | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

# tcp FIELD TEST SIZE [WRAPPER...]: in nanoseconds, bytes a second or messages a second.
tcp() {
	local server
	free_port
	"${@:4}" qperf -lp "$port" &
	server=$!
	await "$server" listening "$port"
	"${@:4}" qperf -lp "$port" -t 1 -m "$3" -v -uu 127.0.0.1 "$2" quit |
		awk -v field="$1" '$1 == field { print $3 }'
	wait "$server" || true
}

# perftest SERVER_SOCKET CLIENT_SOCKET PROGRAM OPTION...: prints the row of results.
perftest() {
	local server
	free_port
	RNICEMU_SOCKET=$1 timeout 60 rnicemu run "${@:3}" -F -p "$port" >/dev/null 2>&1 &
	server=$!
	await "$server" listening "$port"
	RNICEMU_SOCKET=$2 timeout 60 rnicemu run "${@:3}" -F -p "$port" 127.0.0.1 | grep -E '^ *[0-9]+ '
	wait "$server"
}

# latency NAME PERFTEST_ARGUMENT...
latency() {
	local row
	row=$(perftest "${@:2}" -n 20000)
	awk '{ print $5 * 1000 }' <<<"$row" | record "$1"
	awk '{ print $8 * 1000 }' <<<"$row" | record "$1.p99"
}

bandwidth() {
	perftest "${@:2}" -n 30000 -N | awk '{ print $4 * 1048576 }' | record "$1"
}

# ucx_client TRANSPORT OPTION...: prints the median.
ucx_client() {
	timeout 60 rnicemu run ucx_perftest "${@:2}" -t am_lat -d mlx5_0:1 -x "$1" -w 1000 2>/dev/null |
		awk '$1 == "Final:" { print $3 * 1000 }'
}

# ucx_latency TRANSPORT: between two processes, and within one, which leaves the daemon a CPU.
ucx_latency() {
	local -x RNICEMU_SOCKET=$work/mlx5.a
	local server
	free_port
	timeout 60 rnicemu run ucx_perftest -p "$port" >/dev/null 2>&1 &
	server=$!
	await "$server" listening "$port"
	ucx_client "$1" localhost -p "$port" -n 10000 | record "$1"
	wait "$server"
	ucx_client "$1" -l -n 100000 | record "$1_alone"
}

cpu_time() {
	awk '{ total += $1 } END { printf "%.0f\n", total }' /proc/"$1"/task/*/schedstat
}

# With a connected pair of QPs whose processes are stopped.
idle_share() {
	local socket=$work/$1.a daemon=$2 before after pids
	free_port
	RNICEMU_SOCKET=$socket rnicemu run ib_read_lat -F -D 100 -p "$port" >/dev/null 2>&1 &
	await $! listening "$port"
	RNICEMU_SOCKET=$socket rnicemu run ib_read_lat -F -D 100 -p "$port" 127.0.0.1 >/dev/null 2>&1 &
	await $! connected "$socket"
	mapfile -t pids < <(RNICEMU_SOCKET=$socket rnicemu show qps --json | grep -Po '"pid": \K\d+')
	kill -STOP "${pids[@]}"
	before=$(cpu_time "$daemon")
	sleep 2
	after=$(cpu_time "$daemon")
	kill -TERM "${pids[@]}"
	kill -CONT "${pids[@]}"
	awk "BEGIN { print ($after - $before) / 2e9 }" | record "$1.idle"
}

connected() {
	RNICEMU_SOCKET=$1 rnicemu show qps --json | grep -Eq '"rx_packets": [1-9]'
}

measure_baselines() {
	local start name value
	tcp latency tcp_lat 1 | record tcp_lat
	tcp latency tcp_lat 1 taskset -c "$(taskset -pc $$ | grep -Po '\d+$')" | record tcp_lat_one_core
	tcp bw tcp_bw 64K | record tcp_bw
	tcp msg_rate tcp_bw 64 | record tcp_rate
	{ floor_copy && floor_latency && floor_udp; } | while read -r name value; do
		record "bare_$name" <<<"$value"
	done
	start=$(date +%s%N)
	RNICEMU_SOCKET='' rnicemu run --nic mlx5 --nic hns true
	echo $(($(date +%s%N) - start)) | record start
}

measure_model() {
	local a=$work/$1.a b=$work/$1.b operation
	for operation in write send read; do
		latency "$1.${operation}_lat" "$a" "$a" "ib_${operation}_lat"
	done
	bandwidth "$1.write_bw" "$a" "$a" ib_write_bw
	bandwidth "$1.read_bw" "$a" "$a" ib_read_bw
	perftest "$a" "$a" ib_write_bw -s 64 -n 1000000 -N | awk '{ print $5 * 1e6 }' | record "$1.rate"
	latency "$1.udp_lat" "$a" "$b" ib_write_lat
	bandwidth "$1.udp_bw" "$a" "$b" ib_write_bw
	if [[ $1 == mlx5 ]]; then
		ucx_latency rc_verbs
		ucx_latency rc_mlx5
	fi
}

# row TITLE NAME UNIT SCALE [BASELINE]
row() {
	awk -v title="$1" -v value="$(median "$2")" -v unit="$3" -v scale="$4" \
		-v name="${5-}" -v base="$(median "${5:-$2}")" 'BEGIN {
		printf "  %-34s %8.2f %-5s", title, value / scale, unit
		if (name)
			printf " %6.2f x %s", value / base, name
		print ""
	}'
}

report_model() {
	local operation
	echo "$1, path MTU 1024"
	for operation in write send read; do
		row "$operation latency, median" "$1.${operation}_lat" us 1e3 tcp_lat_one_core
		row "$operation latency, p99" "$1.${operation}_lat.p99" us 1e3 tcp_lat_one_core
	done
	for operation in write read; do
		row "64 KiB $operation bandwidth" "$1.${operation}_bw" GB/s 1e9 bare_copy
	done
	row '64-byte writes' "$1.rate" M/s 1e6 tcp_rate
	row 'two daemons: write latency, median' "$1.udp_lat" us 1e3 tcp_lat_one_core
	row 'two daemons: write latency, p99' "$1.udp_lat.p99" us 1e3
	row 'two daemons: 64 KiB bandwidth' "$1.udp_bw" GB/s 1e9 "$1.write_bw"
	if [[ $1 == mlx5 ]]; then
		row 'UCX rc_verbs latency' rc_verbs us 1e3 tcp_lat_one_core
		row 'UCX rc_mlx5 latency' rc_mlx5 us 1e3 rc_verbs
		row 'UCX rc_verbs in one process' rc_verbs_alone us 1e3 tcp_lat_one_core
		row 'UCX rc_mlx5 in one process' rc_mlx5_alone us 1e3 rc_verbs_alone
	fi
	row 'idle daemon with connected QPs' "$1.idle" '% CPU' 0.01
}

for program in ib_write_bw qperf ucx_perftest ss; do
	command -v $program >/dev/null || { echo "$0: install perftest, qperf, ucx-utils and iproute2" >&2 && exit 1; }
done
for model in "${models[@]}"; do
	for side in b a; do
		RNICEMU_SOCKET=$work/$model.$side rnicemu daemon --quiet --nic "$model" 2>/dev/null &
		await $! test -S "$work/$model.$side"
	done
	idle_share "$model" $!
done
for ((round = 1; round <= rounds; round++)); do
	echo "round $round of $rounds" >&2
	measure_baselines
	for model in "${models[@]}"; do
		measure_model "$model"
	done
done

echo "Medians of $rounds rounds on $(nproc) cores, Linux $(uname -r)"
echo Baselines
row 'tcp_lat' tcp_lat us 1e3
row 'tcp_lat, both ends on one core' tcp_lat_one_core us 1e3
row 'tcp_bw at 64 KiB' tcp_bw GB/s 1e9
row 'tcp_rate: tcp_bw at 64 bytes' tcp_rate M/s 1e6
row 'rnicemu run true, cold' start ms 1e6
echo 'Bare models'
row 'inline write latency' bare_inline_write us 1e3 tcp_lat_one_core
row 'write latency' bare_write us 1e3 tcp_lat_one_core
row 'send latency' bare_send us 1e3 tcp_lat_one_core
row 'read latency' bare_read us 1e3 tcp_lat_one_core
row 'read latency with a spare CPU' bare_polled_read us 1e3 tcp_lat_one_core
row 'write latency with no wake-up' bare_swept_write us 1e3 tcp_lat_one_core
row '64 KiB bandwidth' bare_copy GB/s 1e9
row 'two daemons: 64 KiB bandwidth' bare_udp_bw GB/s 1e9 bare_copy
for model in "${models[@]}"; do
	report_model "$model"
done
