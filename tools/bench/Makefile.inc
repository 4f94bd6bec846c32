# `make bench` and `make bench-scale`: see docs/performance.md.
FLOORS = tools/bench/floor_copy tools/bench/floor_latency tools/bench/floor_udp
FLOOR_SUPPORT = tools/bench/floor.c tools/bench/floor.h
check_PROGRAMS += $(FLOORS) tools/bench/scale
tools_bench_floor_copy_SOURCES = tools/bench/floor_copy.c $(FLOOR_SUPPORT)
tools_bench_floor_copy_LDADD = $(NIC_LIBS)
tools_bench_floor_latency_SOURCES = tools/bench/floor_latency.c $(FLOOR_SUPPORT)
tools_bench_floor_latency_LDADD = $(NIC_LIBS)
tools_bench_floor_udp_SOURCES = tools/bench/floor_udp.c $(FLOOR_SUPPORT)
tools_bench_floor_udp_LDADD = $(NIC_LIBS)
tools_bench_scale_LDADD = librig.a $(NIC_LIBS) $(VERBS_LIBS)
EXTRA_DIST += tools/bench/bench.sh

bench: all $(FLOORS)
	PATH='$(abs_top_builddir)':'$(abs_top_builddir)/tools/bench':"$$PATH" \
		'$(abs_top_srcdir)/tools/bench/bench.sh'

bench-scale: all tools/bench/scale
	./rnicemu run --quiet --nic mlx5 tools/bench/scale
	./rnicemu run --quiet --nic hns,max_qp=16384 tools/bench/scale

.PHONY: bench bench-scale
