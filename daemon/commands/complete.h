#pragma once

/* Shell completion: PROGRAM --complete WORD... prints the candidates for the last word, one on each line. Verbs and
 * options come from the program's own tables. The candidates for an argument or a value depend on its name in --help:
 * TARGET, NODE, SERVER, SERVER:DEST, SERVER[:DEST], TABLE or FILE. */

#include "commands/command.h"

/* The exit status that tells the shell to complete the word as a file name. */
#define EXIT_COMPLETE_FILE 3

int complete(const Verb *const *verbs, size_t n_verbs, const Option *common, size_t n_common, char *const *words);
