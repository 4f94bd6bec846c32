#!/bin/bash
# Other people's RDMA software, unchanged. Each check also asks the NIC how much data crossed it,
# because these programs fall back to TCP or shared memory without a word.
# shellcheck source=tests/support/cm.sh
. "$(dirname "$0")/../support/cm.sh"

here=$(realpath "$(dirname "$0")")

# Middleware needs a high `ulimit -l` on a real NIC, and the line that says so is expected.
no_complaint() {
	lacks "$(grep -v 'memlock limit' <<<"$1")" '^rnicemu:|UCX +(ERROR|WARN)'
}

# configure_for MODEL: what Debian 12's libhns needs on the real card too; see docs/clients.md.
configure_for() {
	[[ $1 != hip09 ]] || export FI_VERBS_INLINE_SIZE=64 UCX_UD_ETH_DGID_CHECK=n \
		OMPI_MCA_pml_ucx_devices=any OMPI_MCA_pml_ucx_tls=any
}

# ucx MODEL TEST SIZE OPTION...
ucx() {
	local port
	port=$(free_port)
	need ucx_perftest jq
	configure_for "$1"
	start_daemon --nic "$1"
	run_pair "$port" ucx_perftest -p "$port" -- \
		ucx_perftest localhost -p "$port" -t "$2" -s "$3" -n 200 -w 10 "${@:4}"
	no_complaint "$client_output"$'\n'"$server_output"
	contains "$client_output" '^Final: +200 '
	if [[ $2 == fadd ]]; then
		(($(counter rx_atomic_requests) >= 200))
	else
		carried $((200 * $3))
	fi
}

ucp() {
	export UCX_TLS=$2
	ucx "$1" "${@:3}"
}

# The first device makes UCX install its hooks, and the second is opened under them.
ucx_opens_under_reloc_hooks() {
	need ucx_info
	start_daemon --nic mlx5 --nic mlx5
	UCX_MEM_MMAP_HOOK_MODE=reloc UCX_MEM_MALLOC_RELOC=n exits 0 emulated ucx_info -d
	equal "$(grep -c 'Transport: rc_mlx5' <<<"$output")" 2
}

has_result() {
	grep -Eq '^[0-9.]+[km]? +50 +=50 ' "$1"
}

# fabric MODEL PROVIDER ENDPOINT SIZE: each end prints its row once it has checked all its data. Its
# exit is not awaited: on a busy machine ofi_rxm can lose the last completion to the disconnection.
fabric() {
	local port pingpong=(stdbuf -oL fi_pingpong -p "$2" -e "$3" -S "$4" -I 50 -c)
	port=$(free_port)
	need fi_pingpong jq
	configure_for "$1"
	start_daemon --nic "$1"
	start_server "${pingpong[@]}" -B "$port"
	await_server listening "$port"
	emulated "${pingpong[@]}" -P "$port" localhost >client.out 2>&1 &
	await_server has_result server.out
	wait_until has_result client.out
	no_complaint "$(cat client.out server.out)"
	carried $((100 * $4))
}

# The monitor watches a buffer after registering it, when the daemon's own watch already has it.
fabric_with_userfaultfd() {
	((EUID == 0 || $(</proc/sys/vm/unprivileged_userfaultfd))) ||
		skip 'this user cannot have the userfaultfd that libfabric asks for'
	export FI_MR_CACHE_MONITOR=userfaultfd FI_LOG_LEVEL=warn FI_LOG_SUBSYS=mr
	fabric "$1" 'verbs;ofi_rxm' rdm 1048576
	lacks "$(cat client.out server.out)" 'uffd|userfaultfd'
}

qperf_measures() {
	local port
	port=$(free_port)
	need qperf jq
	start_daemon --nic "$1"
	shift
	start_server qperf -lp "$port"
	await_server listening "$port"
	output=$(emulated qperf localhost -lp "$port" -cm1 -t 1 "$@" quit)
	wait "$server_pid"
	equal "$(grep -Ec '^ +(bw|recv_bw|latency|msg_rate) += +[0-9.]*[1-9]' <<<"$output")" $#
	carried 100000
}

# fio_moves MODEL VERB: fio allows no RNR retries, so the server posts a receive for every block.
fio_moves() {
	local job=(--thread --name=rdma --ioengine=rdma --port=7471 --bs=64k --size=8m --iodepth=128)
	need fio jq
	serve "$1" fio "${job[@]}" --rw=read
	run_client fio "${job[@]}" --rw=write --hostname=localhost --verb="$2"
	contains "$client_output" 'err= 0'
	contains "$client_output" 'io=8192KiB'
	carried $((8 << 20))
}

prepare_mpi() {
	need mpicc mpirun jq
	configure_for "$1"
	mpicc -O2 -o mpi_check "$here/mpi_check.c"
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$scratch
}

mpi_was_right() {
	equal "$(grep -c '^rank [0-3] of 4 is right' <<<"$output")" 4
	no_complaint "$output"
}

# What each rank of mpi_check receives, at least.
mpi_bytes=$((9 << 20))

# mpi_on_one_host MODEL: on one host UCX prefers shared memory unless told otherwise.
mpi_on_one_host() {
	prepare_mpi "$1"
	start_daemon --nic "$1"
	exits 0 emulated mpirun -np 4 --oversubscribe --mca pml ucx -x UCX_TLS=rc,self ./mpi_check
	mpi_was_right
	carried $((4 * mpi_bytes))
}

open_mpi_command() {
	need mpicc mpirun
	mpicc -O2 -o mpi_check "$here/mpi_check.c"
	mpi=(mpirun -np 4 --oversubscribe --mca pml ucx -x UCX_TLS ./mpi_check)
}

# conda-forge's MPICH brings its own UCX and rdma-core.
mpich_command() {
	local prefix=${RNICEMU_TEST_MPICH:-}
	[[ $prefix ]] || skip "RNICEMU_TEST_MPICH does not name an environment with conda-forge's mpich and ucx"
	MPICH_CC=gcc "$prefix/bin/mpicc" -O2 -Wl,-rpath,"$prefix/lib" -o mpi_check "$here/mpi_check.c"
	export MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ucx
	mpi=("$prefix/bin/mpiexec" -n 4 ./mpi_check)
}

# mpi_over MPI TRANSPORT [RULE]: with a rule, which drops packets, some must have been dropped.
mpi_over() {
	local mpi
	need jq
	"$1_command"
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$scratch UCX_TLS=$2,self
	start_daemon --nic connectx7 ${3:+--fault "$3"}
	exits 0 emulated "${mpi[@]}"
	# If the last ACK of a run is lost, the retries find that the peer has finished and gone.
	[[ ! ${3:-} ]] || output=$(grep -Ev '\[(slow-retry|retry-exceeded)\]' <<<"$output")
	mpi_was_right
	carried $((4 * mpi_bytes))
	[[ ! ${3:-} ]] || (($(counter fault_drops) > 0))
}

mpich_over_libfabric() {
	local mpi
	need jq
	configure_for "$1"
	mpich_command
	start_daemon --nic "$1"
	MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER='verbs;ofi_rxm' exits 0 emulated "${mpi[@]}"
	mpi_was_right
	carried $((4 * mpi_bytes))
}

# ucx_lists_transports UCX_INFO
ucx_lists_transports() {
	need "$1"
	start_daemon --nic connectx7
	exits 0 emulated "$1" -d
	no_complaint "$output"
	contains "$output" 'Transport: rc_mlx5'
	contains "$output" 'Transport: dc_mlx5'
}

mpi_beside_a_hip08() {
	local mpirun=(mpirun -np 4 --oversubscribe --mca pml ucx -x 'UCX_TLS=rc,self')
	prepare_mpi mlx5
	start_daemon
	output=$(emulated "${mpirun[@]}" ./mpi_check 2>&1) && fail 'UCX has come to skip a hip08'
	contains "$output" 'hns_0 ibv_create_qp: HIP08 has no UD QPs.*keep the program off this NIC'
	exits 0 emulated "${mpirun[@]}" -x UCX_NET_DEVICES=mlx5_0:1 ./mpi_check
	equal "$(grep -c '^rank [0-3] of 4 is right' <<<"$output")" 4
	carried $((4 * mpi_bytes))
}

mpi_on_four_hosts() {
	need unshare nsenter ip
	unshare -rn true || skip 'there are no user namespaces'
	prepare_mpi "$1"
	exits 0 timeout -k 5 "$patience" unshare -rnpf --kill-child --mount-proc \
		bash "$here/four_hosts.sh" "$1" --mca pml ucx "$scratch/mpi_check"
	mpi_was_right
	for host in 1 2 3 4; do
		(($(jq '.[0].port_rcv_data' "counters$host") >= mpi_bytes))
	done
}

for nic in mlx5:mlx5_0:rc_mlx5 mlx5:mlx5_0:rc_verbs hip09:hns_0:rc_verbs; do
	IFS=: read -r model device transport <<<"$nic"
	on=(-d "$device:1" -x "$transport")
	check "UCX $transport am_lat on $model" ucx "$model" am_lat 8 "${on[@]}"
	check "UCX $transport put_bw on $model" ucx "$model" put_bw 65536 -D zcopy "${on[@]}"
	check "UCX $transport get on $model" ucx "$model" get 4096 -D bcopy "${on[@]}"
	check "UCX $transport fadd on $model" ucx "$model" fadd 8 "${on[@]}"
done
for nic in mlx5:mlx5_0:ud_mlx5 mlx5:mlx5_0:ud_verbs hip09:hns_0:ud_verbs; do
	IFS=: read -r model device transport <<<"$nic"
	check "UCX $transport am_lat on $model" ucx "$model" am_lat 8 -d "$device:1" -x "$transport"
	check "UCX $transport am_bw on $model" ucx "$model" am_bw 1000 -D bcopy -d "$device:1" \
		-x "$transport"
done
for model in mlx5 hip09; do
	check "UCX tag_bw on $model" ucp "$model" rc tag_bw 1048576
	check "libfabric msg on $model" fabric "$model" verbs msg 65536
	check "libfabric rdm on $model" fabric "$model" 'verbs;ofi_rxm' rdm 1024
	check "libfabric rdm rendezvous on $model" fabric "$model" 'verbs;ofi_rxm' rdm 1048576
	check "libfabric with its userfaultfd monitor on $model" fabric_with_userfaultfd "$model"
	for verb in write read send; do
		check "fio $verb on $model" fio_moves "$model" "$verb"
	done
	check "MPICH over libfabric on $model" mpich_over_libfabric "$model"
	check "Open MPI on one $model host" mpi_on_one_host "$model"
	check "Open MPI on four $model hosts" mpi_on_four_hosts "$model"
done
for transport in rc_x dc_x; do
	for mpi in open_mpi mpich; do
		check "$mpi over UCX $transport" mpi_over "$mpi" "$transport"
		check "$mpi over UCX $transport on a lossy link" mpi_over "$mpi" "$transport" drop=0.2%
	done
done
check "Debian's UCX lists its transports without an error" ucx_lists_transports ucx_info
check "conda-forge's UCX lists its transports without an error" ucx_lists_transports \
	"${RNICEMU_TEST_MPICH:-RNICEMU_TEST_MPICH}/bin/ucx_info"
check 'UCX opens devices under its relocation hooks' ucx_opens_under_reloc_hooks
check 'Open MPI on the default NICs, told which to use' mpi_beside_a_hip08
check 'qperf on mlx5' qperf_measures mlx5 rc_bw rc_lat rc_rdma_read_bw rc_rdma_write_bw \
	rc_rdma_write_poll_lat ver_rc_fetch_add ver_rc_compare_swap
# In the other tests qperf's server asks for no send queue, which libhns refuses.
check 'qperf on hip09' qperf_measures hip09 rc_bi_bw rc_lat rc_rdma_write_lat
finish
