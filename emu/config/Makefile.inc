libnic_a_SOURCES += \
	emu/config/bounds.c emu/config/bounds.h \
	emu/config/devinfo.c emu/config/devinfo.h \
	emu/config/drivers.c emu/config/drivers.h \
	emu/config/keys.c emu/config/keys.h \
	emu/config/nic_values.c emu/config/nic_values.h \
	emu/config/rule.c emu/config/rule.h \
	emu/config/rule_values.c emu/config/rule_values.h \
	emu/config/spec.c emu/config/spec.h
