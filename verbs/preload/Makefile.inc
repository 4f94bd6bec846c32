librnicemu_preload_la_SOURCES += \
	verbs/preload/connection.c \
	verbs/preload/files.c \
	verbs/preload/preload.h \
	verbs/preload/process.c \
	verbs/preload/protocol.h \
	verbs/preload/symbols.c
