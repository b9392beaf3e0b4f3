#pragma once

/* A source that is restored from a disk snapshot reuses WAL positions for different transactions. A stamp tells the two
 * histories apart: it is a hash of a transaction's position, id and commit time. Stamps are stored, so the hash
 * function must never change. */

#include "base/buffer.h"
#include "base/checksum.h"
#include "change/change.h"

/* Stored at a destination with a position that is not the end of a transaction. */
#define STAMP_NO_TRANSACTION UINT64_C(1)

/* A stamp that the source's WAL must show at a position if the source still has the same history. */
typedef struct HistoryMark {
        Position position; /* 0 if there is no mark */
        uint64_t stamp;
} HistoryMark;

/* END is the position of the transaction's commit. The result is neither 0 nor STAMP_NO_TRANSACTION. */
static inline uint64_t transaction_stamp(const Transaction *transaction, Position end) {
        char bytes[3 * sizeof(uint64_t)];

        store_u64(bytes, end);
        store_u64(bytes + sizeof(uint64_t), transaction->id);
        store_u64(bytes + 2 * sizeof(uint64_t), transaction->commit_usec);
        return checksum(bytes, sizeof bytes, 0) | 2;
}
