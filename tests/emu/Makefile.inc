check_PROGRAMS += tests/emu/lifetime tests/emu/socket
TESTS += tests/emu/lifetime tests/emu/socket
tests_emu_lifetime_SOURCES = tests/emu/lifetime.c tests/emu/peer.c tests/emu/peer.h
tests_emu_lifetime_LDADD = $(VERBS_TEST_LIBS)
tests_emu_socket_LDADD = $(VERBS_TEST_LIBS)
TESTS += tests/emu/debuggers.sh
EXTRA_DIST += tests/emu/debuggers.sh
