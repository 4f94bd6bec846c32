/* The values in fault rules that are more than a number. */
#pragma once

#include "emu/config/keys.h"

/* Their field is one number, which the key bounds. */
key_parser parse_chance, parse_time, parse_rate;
key_parser parse_errno, parse_status, parse_opcodes;
/* Their field is the rule's kind. */
key_parser parse_port, parse_gids, parse_device, parse_fatal, parse_side;
/* Their field is the whole struct fault_rule. */
key_parser parse_verb, parse_year, parse_queue;
