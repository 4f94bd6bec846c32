librnicemu_preload_la_SOURCES += \
	verbs/preload/wrap/buffers.c \
	verbs/preload/wrap/buffers.h \
	verbs/preload/wrap/contexts.c \
	verbs/preload/wrap/data_path.c \
	verbs/preload/wrap/doorbells.c \
	verbs/preload/wrap/doorbells.h \
	verbs/preload/wrap/handles.c \
	verbs/preload/wrap/handles.h \
	verbs/preload/wrap/hangs.c \
	verbs/preload/wrap/hangs.h \
	verbs/preload/wrap/objects.c \
	verbs/preload/wrap/refusals.c \
	verbs/preload/wrap/wrap.h
