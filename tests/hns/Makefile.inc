hns_tests = tests/hns/engine tests/hns/limits tests/hns/queues
check_PROGRAMS += $(hns_tests)
TESTS += $(hns_tests)

tests_hns_engine_SOURCES = tests/hns/engine.c tests/hns/board.c tests/hns/board.h
tests_hns_engine_LDADD = $(TEST_LIBS)
tests_hns_limits_LDADD = $(VERBS_TEST_LIBS)
tests_hns_queues_LDADD = $(VERBS_TEST_LIBS)
