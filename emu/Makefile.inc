libnic_a_SOURCES += \
	emu/bulk.c emu/bulk.h \
	emu/busy_poll.c emu/busy_poll.h \
	emu/clients.c emu/clients.h \
	emu/daemon.c emu/daemon.h \
	emu/guest_machine.c \
	emu/machine.c emu/machine.h \
	emu/notes.c emu/notes.h \
	emu/process_machine.c emu/process_machine.h \
	emu/faults.c emu/faults.h \
	emu/regions.c emu/regions.h \
	emu/releases.c emu/releases.h \
	emu/requests.c \
	emu/workers.c emu/workers.h
