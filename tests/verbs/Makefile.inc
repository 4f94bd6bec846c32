verbs_tests = tests/verbs/errors tests/verbs/events tests/verbs/limits tests/verbs/refusals \
	tests/verbs/states
check_PROGRAMS += $(verbs_tests)
TESTS += $(verbs_tests)
tests_verbs_errors_SOURCES = tests/verbs/errors.c tests/data/topology.c
tests_verbs_errors_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_events_SOURCES = tests/verbs/objects/events.c tests/data/topology.c
tests_verbs_events_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_limits_SOURCES = tests/verbs/limits.c tests/data/topology.c
tests_verbs_limits_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_refusals_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_states_SOURCES = tests/verbs/states.c tests/data/topology.c
tests_verbs_states_LDADD = $(VERBS_TEST_LIBS)

# rdma-core's own suite, from python3-pyverbs.
EXTRA_DIST += tests/verbs/pyverbs.sh tests/verbs/pyverbs-known.txt tests/verbs/run_pyverbs.py
check-pyverbs: all
	@$(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/verbs/pyverbs.sh
.PHONY: check-pyverbs
