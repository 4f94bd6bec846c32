libnic_a_SOURCES += \
	wire/switch/discovery.c \
	wire/switch/forward.h \
	wire/switch/neighbor.c \
	wire/switch/offload.c wire/switch/offload.h \
	wire/switch/port.c wire/switch/port.h \
	wire/switch/queue.c wire/switch/queue.h \
	wire/switch/switch.c wire/switch/switch.h \
	wire/switch/vxlan.c wire/switch/vxlan.h \
	wire/switch/vxlan_config.c
