#pragma once

#include "sink/sink.h"
#include "source/source.h"

/* Adds to PROBLEMS what the mirror behind SINK will lack, and why. */
int check_mirror(Source *source, const PrepServer *tables, Sink *sink, ErrorList *problems, Error *error);
