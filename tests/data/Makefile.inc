check_PROGRAMS += tests/data/rc tests/data/transports
TESTS += tests/data/rc tests/data/transports
tests_data_rc_SOURCES = tests/data/rc.c tests/data/topology.c tests/data/topology.h
tests_data_rc_LDADD = $(VERBS_TEST_LIBS)
tests_data_transports_SOURCES = tests/data/transports.c tests/data/topology.c
tests_data_transports_LDADD = $(VERBS_TEST_LIBS)

END_TO_END = tests/data/perftest.sh tests/data/programs.sh tests/data/regress.sh
TESTS += $(END_TO_END)
EXTRA_DIST += $(END_TO_END) \
	tests/data/perftest-lib.sh \
	tests/data/providers.sh \
	tests/data/rdma-core-44.known \
	tests/data/rdma-core-65.known

# Minutes long, so not part of `make check`.
.PHONY: check-regress
check-regress: all
	$(AM_TESTS_ENVIRONMENT) bash $(top_srcdir)/tests/data/providers.sh
