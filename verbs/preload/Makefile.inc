librnicemu_preload_la_SOURCES += \
	verbs/preload/connection.c \
	verbs/preload/files.c \
	verbs/preload/patchers.c \
	verbs/preload/preload.h \
	verbs/preload/process.c \
	verbs/preload/protocol.h \
	verbs/preload/symbols.c \
	verbs/preload/wrap.h verbs/preload/wrap_data.c verbs/preload/wrap_objects.c
