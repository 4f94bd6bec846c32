libnic_a_SOURCES += \
	hw/counters.h \
	hw/faults.h \
	hw/host.h \
	hw/keys.h \
	hw/model.h \
	hw/mtt.h \
	hw/nic.h \
	hw/pci_function.h \
	hw/port.h \
	hw/queues.h
