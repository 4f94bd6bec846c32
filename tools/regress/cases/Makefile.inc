noinst_PROGRAMS += rnicemu-regress
rnicemu_regress_SOURCES = \
	tools/lib/call.c \
	tools/lib/fastreg.c \
	tools/lib/fault.c \
	tools/regress/cases/arguments.c \
	tools/regress/cases/attributes.c \
	tools/regress/cases/completions.c \
	tools/regress/cases/errors.c \
	tools/regress/cases/kinds.c \
	tools/regress/cases/kinds.h \
	tools/regress/cases/lifetimes.c \
	tools/regress/cases/limits.c \
	tools/regress/cases/main.c \
	tools/regress/cases/objects.c \
	tools/regress/cases/polling.c \
	tools/regress/cases/refusals.c \
	tools/regress/cases/regions.c \
	tools/regress/cases/rings.c \
	tools/regress/cases/sizes.c \
	tools/regress/cases/srq.c \
	tools/regress/cases/steps.c \
	tools/regress/cases/suite.h \
	tools/regress/cases/support.c \
	tools/regress/cases/teardown.c \
	tools/regress/cases/threads.c \
	tools/regress/cases/variants.c \
	tools/regress/cases/vendor/hns.c \
	tools/regress/cases/vendor/mlx5_context.c \
	tools/regress/cases/vendor/mlx5_dc.c \
	tools/regress/cases/vendor/mlx5_keys.c \
	tools/regress/cases/vendor/mlx5_memory.c \
	tools/regress/cases/vendor/mlx5_queues.c \
	tools/regress/cases/vendor/vendor.h \
	tools/regress/cases/watch/heap.c \
	tools/regress/cases/watch/imports.c \
	tools/regress/cases/watch/locks.c \
	tools/regress/cases/watch/watch.h \
	tools/regress/cases/windows.c \
	verbs/preload/loader/object.c
rnicemu_regress_LDFLAGS = -Wl,--export-dynamic-symbol=__asan_default_options
rnicemu_regress_LDADD = librig.a libnic.a $(VERBS_LIBS)
