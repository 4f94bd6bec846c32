MEM_TESTS = tests/mem/dma tests/mem/fastreg tests/mem/keys tests/mem/pgsz tests/mem/regions \
	tests/mem/stale
check_PROGRAMS += $(MEM_TESTS) examples/scattered_io
TESTS += $(MEM_TESTS) tests/mem/commands.sh
EXTRA_DIST += tests/mem/commands.sh
MEM_SUPPORT = tests/mem/support.c tests/mem/support.h

tests_mem_dma_SOURCES = tests/mem/dma.c
tests_mem_dma_LDADD = $(TEST_LIBS)
tests_mem_fastreg_SOURCES = tests/mem/fastreg.c $(MEM_SUPPORT)
tests_mem_fastreg_LDADD = librnicemu.la $(VERBS_TEST_LIBS)
tests_mem_fastreg_LDFLAGS = -no-install
tests_mem_keys_SOURCES = tests/mem/keys.c $(MEM_SUPPORT)
tests_mem_keys_LDADD = $(VERBS_TEST_LIBS)
tests_mem_pgsz_SOURCES = tests/mem/pgsz.c
tests_mem_pgsz_LDADD = $(TEST_LIBS)
tests_mem_regions_SOURCES = tests/mem/regions.c $(MEM_SUPPORT)
tests_mem_regions_LDADD = $(VERBS_TEST_LIBS)
tests_mem_stale_SOURCES = tests/mem/stale.c $(MEM_SUPPORT)
tests_mem_stale_LDADD = $(VERBS_TEST_LIBS)

# tests/wire/rxe.sh runs it.
check_PROGRAMS += tests/mem/hugetlb
tests_mem_hugetlb_SOURCES = tests/mem/hugetlb.c $(MEM_SUPPORT)
tests_mem_hugetlb_LDADD = $(VERBS_TEST_LIBS)

# It is built as a user would build it, with no sanitizer.
examples_scattered_io_SOURCES = examples/scattered_io.c
examples_scattered_io_CPPFLAGS = -I$(top_srcdir)/tools/lib $(VERBS_CFLAGS)
examples_scattered_io_CFLAGS = $(COMMON_CFLAGS)
examples_scattered_io_LDADD = librnicemu.la $(VERBS_LIBS)
examples_scattered_io_LDFLAGS = -no-install

# Not a test: it prints the figures of docs/memory.md.
check_PROGRAMS += tests/mem/bench
tests_mem_bench_SOURCES = tests/mem/bench.c $(MEM_SUPPORT)
tests_mem_bench_LDADD = $(VERBS_TEST_LIBS)

# The example includes the header by its installed name.
examples/scattered_io.c.tidy: AM_CPPFLAGS += -I$(top_srcdir)/tools/lib
