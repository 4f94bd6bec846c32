/* The values of --nic keys that are more than a number. */
#pragma once

#include "emu/config/keys.h"

key_parser parse_nic_name, parse_address, parse_power_of_two, parse_page_sizes;
/* Takes on or off, and stores true for off. */
key_parser parse_is_off;
/* Its field is a struct link_config. */
key_parser parse_net;
/* Their field is a struct memory_config. */
key_parser parse_pages, parse_memlock;
/* Its field is the whole struct device_config. */
key_parser parse_page_list;
