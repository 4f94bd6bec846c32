librnicemu_preload_la_SOURCES += \
	verbs/preload/loader/dlfcn.c \
	verbs/preload/loader/loader.h \
	verbs/preload/loader/object.c \
	verbs/preload/loader/object.h \
	verbs/preload/loader/rebind.c \
	verbs/preload/loader/symbols.c
