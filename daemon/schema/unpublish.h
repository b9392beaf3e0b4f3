#pragma once

#include "config/prep.h"
#include "source/source.h"

/* Takes the tables that have lost their key out of the publication, since the source rejects the application's
 * updates of them. If there are any, FINDING is replaced by an error that says so. */
int unpublish_keyless_tables(Source *source, const PrepServer *prep, Error *finding, Error *error);
