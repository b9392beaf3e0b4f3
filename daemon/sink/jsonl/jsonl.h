#pragma once

#include "sink/sink.h"

extern const SinkOps jsonl_sink;
