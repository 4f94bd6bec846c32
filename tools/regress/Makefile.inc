# The rig and the flows serve both the suite and the project's own tests.
noinst_LIBRARIES += librig.a
librig_a_SOURCES = \
	tools/regress/arena.c tools/regress/arena.h \
	tools/regress/flow.c tools/regress/flow.h \
	tools/regress/flow_check.c \
	tools/regress/flow_post.c \
	tools/regress/flow_request.c \
	tools/regress/rig.h \
	tools/regress/rig_dev.c \
	tools/regress/rig_kinds.c \
	tools/regress/rig_post.c \
	tools/regress/rig_qp.c \
	tools/regress/rig_wait.c

noinst_PROGRAMS += rnicemu-regress
rnicemu_regress_SOURCES = \
	tools/regress/cases/completions.c \
	tools/regress/cases/lifetimes.c \
	tools/regress/cases/main.c \
	tools/regress/cases/objects.c \
	tools/regress/cases/refusals.c \
	tools/regress/cases/rings.c \
	tools/regress/cases/sizes.c \
	tools/regress/cases/srq.c \
	tools/regress/cases/suite.h \
	tools/regress/cases/support.c \
	tools/regress/cases/teardown.c \
	tools/regress/cases/variants.c \
	tools/regress/cases/windows.c
rnicemu_regress_LDFLAGS = -Wl,--export-dynamic-symbol=__asan_default_options
rnicemu_regress_LDADD = librig.a libnic.a $(VERBS_LIBS)

include tools/regress/kernel/Makefile.inc
include tools/regress/runner/Makefile.inc
