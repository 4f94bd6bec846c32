check_PROGRAMS += tests/cm/libc tests/cm/mad tests/cm/protocol tests/cm/rdma_cm
TESTS += tests/cm/libc tests/cm/mad tests/cm/protocol tests/cm/rdma_cm \
	tests/cm/host.sh tests/cm/programs.sh
EXTRA_DIST += tests/cm/lib.sh tests/cm/host.sh tests/cm/programs.sh

tests_cm_libc_SOURCES = tests/cm/libc.c
tests_cm_libc_LDADD = $(VERBS_TEST_LIBS)
tests_cm_mad_SOURCES = tests/cm/mad.c
tests_cm_mad_LDADD = $(TEST_LIBS)
tests_cm_protocol_SOURCES = tests/cm/protocol.c tests/cm/ids.c tests/cm/ids.h
tests_cm_protocol_LDADD = $(VERBS_TEST_LIBS) $(RDMACM_LIBS)
tests_cm_rdma_cm_SOURCES = tests/cm/rdma_cm.c tests/cm/ids.c tests/cm/ids.h
tests_cm_rdma_cm_LDADD = $(VERBS_TEST_LIBS) $(RDMACM_LIBS)

# Third-party middleware, which takes minutes and many packages.
check-clients: all
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/cm/clients.sh
.PHONY: check-clients
EXTRA_DIST += tests/cm/clients.sh tests/cm/four_hosts.sh tests/cm/mpi_check.c
tests/cm/mpi_check.c.tidy: DEFS += $(shell mpicc --showme:compile)
