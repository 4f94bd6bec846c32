C_TESTS += tests/util/containers
tests_util_containers_LDADD = $(TEST_LIBS)
