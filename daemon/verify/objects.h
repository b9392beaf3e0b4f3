#pragma once

/* The part of hdectl verify that compares a mirror's objects. */

#include "mirror/report.h"
#include "verify/catch_up.h"

/* P has caught up. Enters each difference in RET. With REPAIR, the sender first mends those that there are. */
int verify_objects(CatchUp *p, bool repair, MirrorReport *ret, Error *error);
