#!/bin/bash
# The guides' commands that run other people's programs print what the pages show.
# shellcheck source=tests/support/pages.sh
. "$(dirname "$0")/../support/pages.sh"

is_for_mpich() {
	[[ $1 == *' mpiexec '* ]]
}

is_for_debian() {
	! is_for_mpich "$1"
}

# prepare_mpi MPICC...: builds the page's MPI program.
prepare_mpi() {
	"$@" -o my-mpi-program "$source_tree/tests/e2e/mpi_check.c"
	export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$scratch
}

debian_clients_are_as_shown() {
	need ucx_perftest fi_pingpong mpicc mpirun qperf fio
	prepare_mpi mpicc
	page_is_true docs/clients.md is_for_debian
}

mpich_is_as_shown() {
	local prefix=${RNICEMU_TEST_MPICH:-}

	[[ $prefix ]] || skip "RNICEMU_TEST_MPICH does not name an environment with conda-forge's mpich and ucx"
	MPICH_CC=gcc prepare_mpi "$prefix/bin/mpicc" -Wl,-rpath,"$prefix/lib"
	PATH=$prefix/bin:$PATH
	page_is_true docs/clients.md is_for_mpich
}

debuggers_are_as_shown() {
	need valgrind
	# The example that stands in for the reader's program frees nothing.
	export ASAN_OPTIONS=detect_leaks=0
	page_is_true docs/debugging.md true
}

check "the commands of docs/clients.md print the lines that follow them" debian_clients_are_as_shown
check "the MPICH command of docs/clients.md succeeds" mpich_is_as_shown
check "the commands of docs/debugging.md print the lines that follow them" debuggers_are_as_shown

finish
