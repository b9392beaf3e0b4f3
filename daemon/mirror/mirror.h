#pragma once

/* Compares a destination's objects with those that it should have, and makes them equal. */

#include "mirror/report.h"
#include "mirror/selection.h"
#include "sink/sink.h"

int mirror_refuse_change_log(const DestinationConfig *destination, Error *error);

/* Reads the objects that SINK should have. Gives -EAGAIN while DDL is in the way. */
int mirror_select(Source *source, const PrepServer *tables, const Sink *sink, Selection *ret, Error *error);

/* An object that cannot be made or dropped is only entered in REPORT. Gives -EAGAIN if it must be called again. */
int mirror_sync(Sink *sink, const Selection *selection, MirrorReport *report, Error *error);
/* Changes nothing, and enters each difference in REPORT. */
int mirror_compare(Sink *sink, const Selection *selection, MirrorReport *report, Error *error);
/* Enters in REPORT only what is known in advance to be left out or to fail. */
int mirror_check(Sink *sink, const Selection *selection, MirrorReport *report, Error *error);

/* SINK has refused a row. The source has accepted the row, so a
 * mirrored constraint did not hold there at the time. Drops what may be in the way, and returns a positive number if
 * there was any. The same goes for a table that SINK could not make or alter. */
int mirror_make_way(Sink *sink, const Selection *selection, const Error *refusal, Error *error);
