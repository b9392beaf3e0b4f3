#pragma once

/* The part of a reload that applies an edit of the setting `tables`. */

#include "config/config.h"

/* Does what hdeprep does for those servers of NODE whose rules in CONFIG are not the prepared ones: for all of them, or
 * after a failure for none. Adds every error and warning to PROBLEMS. Blocks for as long as the sources take. */
int reload_tables(const Config *config, const NodeConfig *node, ErrorList *problems);
