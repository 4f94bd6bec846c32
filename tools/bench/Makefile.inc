# `make bench` and `make bench-scale`: see docs/performance.md.
check_PROGRAMS += tools/bench/copy tools/bench/scale
tools_bench_copy_SOURCES = tools/bench/copy.c util/base.c
tools_bench_scale_LDADD = librig.a $(NIC_LIBS) $(VERBS_LIBS)
EXTRA_DIST += tools/bench/bench.sh

bench: all tools/bench/copy
	PATH='$(abs_top_builddir)':'$(abs_top_builddir)/tools/bench':"$$PATH" \
		'$(abs_top_srcdir)/tools/bench/bench.sh'

bench-scale: all tools/bench/scale
	./rnicemu run --quiet --nic mlx5 tools/bench/scale
	./rnicemu run --quiet --nic hns,max_qp=16384 tools/bench/scale

.PHONY: bench bench-scale
