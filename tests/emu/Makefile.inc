C_TESTS += tests/emu/lifetime
tests_emu_lifetime_SOURCES = tests/emu/lifetime.c tests/emu/peer.c tests/emu/peer.h
tests_emu_lifetime_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/socket
tests_emu_socket_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/workers
tests_emu_workers_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/shortage
tests_emu_shortage_LDADD = $(VERBS_TEST_LIBS) $(RDMACM_LIBS) librnicemu.la

SCRIPT_TESTS += tests/emu/outputs.sh

SCRIPT_TESTS += tests/emu/config/advertised.sh
SCRIPT_TESTS += tests/emu/config/like.sh

C_TESTS += tests/emu/config/odd_limits
tests_emu_config_odd_limits_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/config/rules
tests_emu_config_rules_LDADD = $(TEST_LIBS)

FUZZERS += tests/emu/config/fuzz_spec
tests_emu_config_fuzz_spec_LDADD = $(NIC_LIBS)

C_TESTS += tests/emu/control/inspect
tests_emu_control_inspect_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/control/listing
tests_emu_control_listing_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/mem/dma
tests_emu_mem_dma_LDADD = libsim.a $(TEST_LIBS)

C_TESTS += tests/emu/mem/failures
tests_emu_mem_failures_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/mem/isolation
tests_emu_mem_isolation_LDADD = $(VERBS_TEST_LIBS) librnicemu.la

C_TESTS += tests/emu/mem/words
tests_emu_mem_words_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/mem/stale
tests_emu_mem_stale_LDADD = $(VERBS_TEST_LIBS)

C_TESTS += tests/emu/mem/watch
tests_emu_mem_watch_LDADD = $(VERBS_TEST_LIBS)

# Not a test: it prints the figures of docs/memory.md.
check_PROGRAMS += tests/emu/mem/bench
tests_emu_mem_bench_LDADD = $(VERBS_TEST_LIBS)
