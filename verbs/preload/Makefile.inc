librnicemu_preload_la_SOURCES += \
	verbs/preload/doorbell_page.h \
	verbs/preload/connection.c \
	verbs/preload/environment.c \
	verbs/preload/errands.c \
	verbs/preload/exchange.h \
	verbs/preload/failed_verb.h \
	verbs/preload/files.c \
	verbs/preload/preload.h \
	verbs/preload/process.c \
	verbs/preload/protocol.h
