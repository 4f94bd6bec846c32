libnic_a_SOURCES += \
	emu/bulk.c emu/bulk.h \
	emu/clients.c emu/clients.h \
	emu/control.c emu/control.h \
	emu/control_fault.c emu/control_fault.h \
	emu/control_mem.c emu/control_mem.h \
	emu/daemon.c emu/daemon.h \
	emu/machine.c emu/machine.h \
	emu/notes.c emu/notes.h \
	emu/requests.c \
	emu/show.c \
	emu/spec.c emu/spec.h \
	emu/spec_devinfo.c \
	emu/spec_limits.c \
	emu/tracer.c emu/tracer.h \
	emu/workers.c emu/workers.h
