# libFuzzer targets. `make check-fuzz` builds them with clang in a tree of their own, and gives each
# a short seeded run; with FUZZ_SECONDS=N each runs for that long, and keeps its corpus.
fuzzers = \
	tests/cm/fuzz_cm \
	tests/hns/fuzz_wqe \
	tests/mlx5/fuzz_wqe \
	tests/tools/fuzz_spec \
	tests/verbs/fuzz_uverbs \
	tests/wire/fuzz_packets \
	tests/wire/fuzz_rules
EXTRA_PROGRAMS = $(fuzzers)
EXTRA_DIST += tests/fuzz/fuzz.sh tests/fuzz/seeds.txt

tests_cm_fuzz_cm_LDADD = $(NIC_LIBS)
tests_hns_fuzz_wqe_SOURCES = tests/hns/fuzz_wqe.c tests/hns/board.c
tests_hns_fuzz_wqe_LDADD = $(NIC_LIBS)
tests_mlx5_fuzz_wqe_LDADD = $(NIC_LIBS)
tests_tools_fuzz_spec_LDADD = $(NIC_LIBS)
tests_verbs_fuzz_uverbs_LDADD = $(NIC_LIBS)
tests_wire_fuzz_packets_LDADD = libsim.a $(NIC_LIBS)
tests_wire_fuzz_rules_LDADD = libsim.a $(NIC_LIBS)

check-fuzz:
	@test -f fuzz/Makefile || { $(MKDIR_P) fuzz && cd fuzz && '$(abs_top_srcdir)/configure' --quiet \
		CC=clang CFLAGS='-O1 -g' --enable-sanitizers=address,undefined,fuzzer-no-link; }
	@$(MAKE) $(AM_MAKEFLAGS) -C fuzz LDFLAGS=-fsanitize=fuzzer config.h $(fuzzers)
	@FUZZERS='$(fuzzers)' $(MAKE) $(AM_MAKEFLAGS) check-TESTS check_PROGRAMS= TESTS=tests/fuzz/fuzz.sh

distclean-local:
	rm -rf fuzz

.PHONY: check-fuzz
