libnic_a_SOURCES += \
	emu/config/devinfo.c \
	emu/config/limits.c \
	emu/config/spec.c emu/config/spec.h
