noinst_LIBRARIES += librig.a
librig_a_SOURCES = \
	tools/regress/rig.h \
	tools/regress/rig_dev.c \
	tools/regress/rig_post.c \
	tools/regress/rig_qp.c \
	tools/regress/rig_wait.c
