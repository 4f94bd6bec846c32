check_LIBRARIES += libunittest.a
libunittest_a_SOURCES = \
	tests/support/test.c tests/support/test.h \
	tests/support/unit_main.c

check_LIBRARIES += libverbstest.a
libverbstest_a_SOURCES = \
	tests/support/emu.c tests/support/emu.h \
	tests/support/memory.c tests/support/memory.h \
	tests/support/test.c \
	tests/support/topology.c tests/support/topology.h \
	tests/support/verbs_main.c
libverbstest_a_CPPFLAGS = $(AM_CPPFLAGS) -DBUILD_DIR='"$(abs_top_builddir)"'

check_LIBRARIES += libsim.a
libsim_a_SOURCES = \
	tests/support/host.c tests/support/host.h \
	tests/support/sim.c tests/support/sim.h

EXTRA_DIST += \
	tests/support/cli.sh \
	tests/support/cm.sh \
	tests/support/fuzz-seeds.txt \
	tests/support/fuzz.sh \
	tests/support/guests.sh \
	tests/support/hosts.sh \
	tests/support/pages.sh \
	tests/support/relay.py \
	tests/support/tap.sh

# `make check-fuzz` builds the libFuzzer targets with clang in a tree of their own, and gives each
# a short seeded run; with FUZZ_SECONDS=N each runs for that long, and keeps its corpus.
.PHONY: check-fuzz
check-fuzz:
	@test -f fuzz/Makefile || { $(MKDIR_P) fuzz && cd fuzz && '$(abs_top_srcdir)/configure' --quiet \
		CC=clang CFLAGS='-O1 -g' --enable-sanitizers=address,undefined,fuzzer-no-link; }
	@$(MAKE) $(AM_MAKEFLAGS) -C fuzz LDFLAGS=-fsanitize=fuzzer config.h $(FUZZERS)
	@TARGETS='$(FUZZERS)' $(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/support/fuzz.sh

distclean-local:
	rm -rf fuzz
