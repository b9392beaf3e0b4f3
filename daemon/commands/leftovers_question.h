#pragma once

#include "commands/command.h"

/* Lists what the source has dropped and each new mirror still has, and asks whether to drop it there too. */
int ask_about_leftovers(const Command *c, Error *error);
