check_PROGRAMS += tests/data/rc tests/data/transports
TESTS += tests/data/rc tests/data/transports
tests_data_rc_SOURCES = tests/data/rc.c tests/data/topology.c tests/data/topology.h
tests_data_rc_LDADD = $(VERBS_TEST_LIBS)
tests_data_transports_SOURCES = tests/data/transports.c tests/data/topology.c
tests_data_transports_LDADD = $(VERBS_TEST_LIBS)

TESTS += tests/data/perftest.sh tests/data/programs.sh
EXTRA_DIST += tests/data/perftest-lib.sh tests/data/perftest.sh tests/data/programs.sh
