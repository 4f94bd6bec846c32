libnic_a_SOURCES += \
	hw/counters.h \
	hw/host.h \
	hw/model.h \
	hw/nic.h \
	hw/pci_function.h
