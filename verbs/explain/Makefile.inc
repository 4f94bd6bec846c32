libnic_a_SOURCES += \
	verbs/explain/explain.c \
	verbs/explain/hangs.c \
	verbs/explain/hangs.h \
	verbs/explain/libhns.c \
	verbs/explain/libmlx5.c \
	verbs/explain/provider.h
