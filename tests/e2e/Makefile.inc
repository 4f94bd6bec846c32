SCRIPT_TESTS += \
	tests/e2e/cm_programs.sh \
	tests/e2e/containers.sh \
	tests/e2e/debuggers.sh \
	tests/e2e/namespaces.sh \
	tests/e2e/pcap.sh \
	tests/e2e/perftest.sh \
	tests/e2e/switch.sh \
	tests/e2e/verbs_programs.sh \
	tests/e2e/vxlan_device.sh
EXTRA_DIST += tests/e2e/perftest-lib.sh

# Third-party middleware, which takes minutes and many packages.
EXTRA_DIST += tests/e2e/clients.sh tests/e2e/four_hosts.sh tests/e2e/host_tools.sh tests/e2e/mpi_check.c
tests/e2e/mpi_check.c.tidy: DEFS += $(shell mpicc --showme:compile)
.PHONY: check-clients
check-clients: all
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= \
		TESTS='tests/e2e/clients.sh tests/e2e/host_tools.sh tests/tools/guides_clients.sh'

# rdma-core's own suite, from python3-pyverbs.
EXTRA_DIST += tests/e2e/pyverbs.sh tests/e2e/pyverbs-known.txt tests/e2e/run_pyverbs.py
.PHONY: check-pyverbs
check-pyverbs: all
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/e2e/pyverbs.sh

# Each boots a guest that has Soft-RoCE.
EXTRA_DIST += tests/e2e/bench-rxe.sh tests/e2e/rxe-guest tests/e2e/rxe.sh
.PHONY: check-rxe bench-rxe
check-rxe: all tests/verbs/mem/hugetlb
	PATH='$(abs_top_builddir)':"$$PATH" '$(abs_top_srcdir)/tests/e2e/rxe.sh'
bench-rxe: all
	PATH='$(abs_top_builddir)':"$$PATH" '$(abs_top_srcdir)/tests/e2e/bench-rxe.sh'
