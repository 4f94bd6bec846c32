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

include tools/regress/cases/Makefile.inc
include tools/regress/kernel/Makefile.inc
include tools/regress/runner/Makefile.inc
