// What the kernels of attention on matrix units share. Each subgroup keeps the queries and the sums
// of EACH_M units of rows in registers. Lines pass through shared memory, TILE_KEYS at a time.

#include "common/attention.glsl"
#include "common/units.glsl"

// A factor of all weights, which keeps small ones out of the subnormals of f16.
const float LIFT = 256.0;
// One more octet between lines spreads them over the banks.
const uint ACROSS = TILE_WIDTH / 8u;
const uint PITCH = ACROSS + 1u;
const uint TURNS = (TILE_KEYS * ACROSS + THREADS - 1u) / THREADS;
// The units across a head's features and across its values.
const uint FEATURE_UNITS = TILE_WIDTH / UNIT_K;
const uint SUM_UNITS = TILE_WIDTH / UNIT_N;

LeftUnit queries[EACH_M * FEATURE_UNITS];
SumUnit sums[EACH_M * SUM_UNITS];
uvec4 fetched[TURNS];

// The line, and the octet in it, that a thread moves on a turn. Where all turns take the same
// octet, this lets the compiler see that.
uvec2 place_at(uint turn, uint thread) {
    uint octet = turn * THREADS + thread;
    uvec2 even = uvec2(turn * THREADS / ACROSS + thread / ACROSS, thread % ACROSS);
    return THREADS % ACROSS == 0u ? even : uvec2(octet / ACROSS, octet % ACROSS);
}

// Starts the loads of the lines from `first` on. Coordinates are clamped, as a branch would make
// each load wait for the one before.
void fetch_lines(uint slot, uint thread, Job job, uint first) {
    [[unroll]] for (uint turn = 0u; turn < TURNS; turn++) {
        uvec2 place = place_at(turn, thread);
        uint column = min(place.y * 8u, len_of(slot) - 8u);
        fetched[turn] = read_vector(slot, (line_start(slot, job, first + place.x) + column) / 2u);
    }
}

// Puts the first `count` lines that were fetched at octet `start`, with zeros around them.
void stage_lines(uint slot, uint start, uint thread, uint count) {
    [[unroll]] for (uint turn = 0u; turn < TURNS; turn++) {
        uvec2 place = place_at(turn, thread);
        // The scores of later keys are hidden, whatever they are.
        bool present = (slot != VALUES || place.x < count) && place.y * 8u < len_of(slot);
        uvec4 words = present ? fetched[turn] : uvec4(0u);
        if (TILE_KEYS * ACROSS % THREADS == 0u || place.x < TILE_KEYS) {
            put_octet(start + place.x * PITCH + place.y, words);
        }
    }
}

// The first row of a subgroup's unit.
uint row_at(uint subgroup, uint i) { return (subgroup * EACH_M + i) * UNIT_M; }

void load_queries(uint subgroup, uint thread, Job job) {
    for (uint first = 0u; first < ROWS; first += TILE_KEYS) {
        fetch_lines(QUERIES, thread, job, job.corner.x + first);
        stage_lines(QUERIES, 0u, thread, TILE_KEYS);
        barrier();
        [[unroll]] for (uint i = 0u; i < EACH_M * FEATURE_UNITS; i++) {
            uint line = row_at(subgroup, i / FEATURE_UNITS) - first;
            if (line < TILE_KEYS) {
                queries[i] = left_unit(line * PITCH + i % FEATURE_UNITS * UNIT_K / 8u, PITCH, true);
            }
        }
        barrier();
    }
}
