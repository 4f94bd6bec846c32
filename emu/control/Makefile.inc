libnic_a_SOURCES += \
	emu/control/control.c emu/control/control.h \
	emu/control/faults.c emu/control/faults.h \
	emu/control/keys.c emu/control/keys.h \
	emu/control/listing.c emu/control/listing.h \
	emu/control/show.c \
	emu/control/tracer.c emu/control/tracer.h
