# `make soak`: see docs/testing.md. `make check` builds it and does not run it.
check_PROGRAMS += tests/soak/soak
tests_soak_soak_SOURCES = \
	tests/emu/peer.c \
	tests/soak/footprint.c tests/soak/footprint.h \
	tests/soak/forks.c \
	tests/soak/kills.c \
	tests/soak/releases.c \
	tests/soak/soak.c tests/soak/soak.h \
	tests/soak/stream.c tests/soak/stream.h \
	tests/soak/traffic.c \
	tests/soak/ways.c tests/soak/ways.h
tests_soak_soak_LDADD = $(VERBS_TEST_LIBS)
CLEANFILES += soak.log

soak: all tests/soak/soak
	rm -f soak.log
	tests/soak/soak

.PHONY: soak
