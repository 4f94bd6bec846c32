check_PROGRAMS += tests/hw/util
TESTS += tests/hw/util
tests_hw_util_LDADD = $(TEST_LIBS)
