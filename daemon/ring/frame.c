#include "ring/frame.h"

#include "base/checksum.h"

static uint64_t frame_checksum(const Segment *segment, uint64_t address, const char *header, const char *payload,
                               size_t size) {
        return checksum(payload, size, checksum(header + 8, FRAME_HEADER_BYTES - 8, segment->salt + address));
}

void frame_encode(const Frame *frame, const Segment *segment, uint64_t address, const char *payload,
                  char ret[FRAME_HEADER_BYTES]) {
        store_u64(ret + 8, (uint64_t) frame->type << 32 | frame->size);
        store_u64(ret + 16, frame->tables);
        store_u64(ret + 24, frame->floor);
        store_u64(ret + 32, frame->position);
        store_u64(ret, frame_checksum(segment, address, ret, payload, frame->size));
}

Frame frame_decode(const char header[FRAME_HEADER_BYTES]) {
        return (Frame){
                .type = (FrameType) (load_u64(header + 8) >> 32),
                .size = (uint32_t) load_u64(header + 8),
                .tables = load_u64(header + 16),
                .floor = load_u64(header + 24),
                .position = load_u64(header + 32),
        };
}

bool frame_is_whole(const Segment *segment, uint64_t address, const char *bytes) {
        Frame frame = frame_decode(bytes);

        return frame.type < N_FRAME_TYPES &&
               load_u64(bytes) == frame_checksum(segment, address, bytes, bytes + FRAME_HEADER_BYTES, frame.size);
}
