// A product of half-precision matrices on matrix units, one tile of the result for each workgroup
// and EACH_M by EACH_N units of it for each subgroup.
//
// A slab of both operands, TILE_K deep, passes through shared memory, while the next two are on
// their way into registers. It keeps each operand's own orientation, so that all copies are of
// aligned octets; the units transpose as they load.

#include "common/product.glsl"

// The octets in a line of each operand's slab. One more between lines spreads them over the banks.
const uint LEFT_ACROSS = (LEFT_FOLLOWS_K * TILE_K + (1u - LEFT_FOLLOWS_K) * TILE_M) / 8u;
const uint RIGHT_ACROSS = (RIGHT_FOLLOWS_K * TILE_K + (1u - RIGHT_FOLLOWS_K) * TILE_N) / 8u;
const uint LEFT_COUNT = TILE_M * TILE_K / 8u;
const uint RIGHT_COUNT = TILE_N * TILE_K / 8u;
const uint RIGHT_SLAB = LEFT_COUNT + LEFT_COUNT / LEFT_ACROSS;
const uint OCTETS = RIGHT_SLAB + RIGHT_COUNT + RIGHT_COUNT / RIGHT_ACROSS;
const uint LEFT_TURNS = (LEFT_COUNT + THREADS - 1u) / THREADS;
const uint TURNS = (RIGHT_COUNT + THREADS - 1u) / THREADS + LEFT_TURNS;

// Results leave through shared memory, one unit of each subgroup at a time.
const uint UNIT_QUADS = UNIT_M * UNIT_N / 4u;
const uint QUADS = THREADS / SUBGROUP * UNIT_QUADS;

#include "common/units.glsl"

SumUnit sums[EACH_M * EACH_N];
LeftUnit rows[EACH_M];
RightUnit columns[EACH_N];
// The octet that a thread moves on each turn, and where it lies in the first slab, or at k = 0.
uvec4 fetched[TURNS];
uint origins[TURNS];

uint slot_at(uint turn) { return turn < LEFT_TURNS ? LEFT : RIGHT; }
uint across(uint slot) { return slot == LEFT ? LEFT_ACROSS : RIGHT_ACROSS; }

// The line of its operand's slab that a thread moves an octet of on a turn.
uint line_at(uint turn, uint thread) {
    uint octets = across(slot_at(turn));
    uint line = thread / octets;
    // Eight threads store at once. Two lines of four octets share no bank if they are four apart.
    uint spread = line / 8u * 8u + line % 2u * 4u + line / 2u % 4u;
    uint earlier = mix(turn - LEFT_TURNS, turn, turn < LEFT_TURNS) * (THREADS / octets);
    return earlier + mix(line, spread, octets == 4u && THREADS % 32u == 0u);
}

// The row or column at which that octet starts in the slab, and its k.
uvec2 place_at(uint turn, uint thread) {
    uvec2 place = uvec2(line_at(turn, thread), thread % across(slot_at(turn)) * 8u);
    return follows_k(slot_at(turn)) ? place : place.yx;
}

// Where such a place lies in shared memory.
uint index_of(uint slot, uvec2 place) {
    uvec2 lying = follows_k(slot) ? place : place.yx;
    return mix(RIGHT_SLAB, 0u, slot == LEFT) + lying.x * (across(slot) + 1u) + lying.y / 8u;
}

// The last place at which an octet starts on an axis of `len`, along which it runs or not.
uint last_start(uint len, bool runs) { return runs ? (len - 1u) / 8u * 8u : len - 1u; }

// Whether all of a slab's octets lie the same distance on from those of the slab before.
bool is_even(uint slot) { return RAGGED_K == 0u && !is_folded(slot); }

// The octets from k = 0 to `k` in an operand that is not folded.
uint octets_to(uint slot, uint k) {
    return follows_k(slot) ? k / 8u : k * uint(int(term_stride(slot)) >> 3u);
}

void find_origins(uint thread, Job job) {
    [[unroll]] for (uint turn = 0u; turn < TURNS; turn++) {
        uint slot = slot_at(turn);
        uvec2 place = place_at(turn, thread);
        uint side = min(job.corner[slot] + place.x, last_start(side_of(slot), !follows_k(slot)));
        uint offset = is_folded(slot) ? window_offset(side) : side * side_stride(slot);
        uint own = is_even(slot) ? octets_to(slot, min(place.y, TILE_K - 1u)) : 0u;
        origins[turn] = (job.bases[slot] + offset) / 8u + own;
    }
}

// Coordinates are clamped, as a branch would make each load wait for the one before.
void fetch_slab(uint thread, uint first) {
    [[unroll]] for (uint turn = 0u; turn < TURNS; turn++) {
        uint slot = slot_at(turn);
        uint own = min(first + place_at(turn, thread).y, last_start(params.k, follows_k(slot)));
        uint k = is_even(slot) ? min(first, params.k - TILE_K) : own;
        uint offset = is_folded(slot) ? tap_offset(k) / 8u : octets_to(slot, k);
        fetched[turn] = read_vector(slot, (origins[turn] + offset) * 4u);
    }
}

// Puts what was fetched into shared memory, with zeros from `depth` on.
void stage_slab(uint thread, uint depth) {
    [[unroll]] for (uint turn = 0u; turn < TURNS; turn++) {
        uint count = turn < LEFT_TURNS ? LEFT_COUNT : RIGHT_COUNT;
        uvec2 place = place_at(turn, thread);
        uvec4 words = RAGGED_K != 0u && place.y >= depth ? uvec4(0u) : fetched[turn];
        if (count % THREADS == 0u || line_at(turn, thread) < count / across(slot_at(turn))) {
            put_octet(index_of(slot_at(turn), place), words);
        }
    }
}

// The first row and column, within the tile, of a subgroup's units.
uvec2 corner_of(uint subgroup) {
    uint abreast = max(TILE_N / (EACH_N * UNIT_N), 1u);
    return uvec2(subgroup / abreast * EACH_M * UNIT_M, subgroup % abreast * EACH_N * UNIT_N);
}

void load_units(uvec2 own, uint k) {
    [[unroll]] for (uint i = 0u; i < EACH_M; i++) {
        uint first = index_of(LEFT, uvec2(own.x + i * UNIT_M, k));
        rows[i] = left_unit(first, LEFT_ACROSS + 1u, follows_k(LEFT));
    }
    [[unroll]] for (uint j = 0u; j < EACH_N; j++) {
        uint first = index_of(RIGHT, uvec2(own.y + j * UNIT_N, k));
        columns[j] = right_unit(first, RIGHT_ACROSS + 1u, follows_k(RIGHT));
    }
}

void multiply_units() {
    [[unroll]] for (uint i = 0u; i < EACH_M * EACH_N; i++) {
        sums[i] = multiply_add(rows[i / EACH_N], columns[i % EACH_N], sums[i]);
    }
}

// Finishes one of a subgroup's units. Its number is not a constant, so that the program is compiled
// only once. The units are tried in turn, as a variable index would move them all to memory.
void finish_unit(uint subgroup, uint thread, Job job, uint number) {
    [[unroll]] for (uint i = 0u; i < EACH_M * EACH_N; i++) {
        if (i == number) {
            put_sums(subgroup * UNIT_QUADS, UNIT_N / 4u, sums[i]);
        }
    }
    unit_barrier();
    uvec2 unit = uvec2(number / EACH_N * UNIT_M, number % EACH_N * UNIT_N);
    [[unroll]] for (uint turn = 0u; turn < (UNIT_QUADS + SUBGROUP - 1u) / SUBGROUP; turn++) {
        uint quad = turn * SUBGROUP + thread % SUBGROUP;
        uvec2 within = uvec2(quad * 4u / UNIT_N, quad * 4u % UNIT_N);
        uvec2 place = job.corner + corner_of(subgroup) + unit + within;
        if (UNIT_QUADS >= SUBGROUP || quad < UNIT_QUADS) {
            finish_quad(job.matrix, place.x, place.y, quads[subgroup * UNIT_QUADS + quad]);
        }
    }
    unit_barrier();
}

void run(uint group, uint subgroup, uint thread) {
    Job job = job_of(group);
    [[unroll]] for (uint i = 0u; i < EACH_M * EACH_N; i++) {
        sums[i] = no_sums();
    }
    find_origins(thread, job);
    fetch_slab(thread, job.begin);
    stage_slab(thread, job.end - job.begin);
    fetch_slab(thread, job.begin + TILE_K);
    barrier();
    // No part of k is empty, and the loop compiles to faster code without a test before it.
    uint first = job.begin;
    [[dont_unroll]] do {
        [[unroll]] for (uint i = 0u; i < TILE_K / UNIT_K - 1u; i++) {
            load_units(corner_of(subgroup), i * UNIT_K);
            multiply_units();
        }
        // The slab's last products keep the units busy while it is replaced.
        load_units(corner_of(subgroup), TILE_K - UNIT_K);
        barrier();
        stage_slab(thread, job.end - first - TILE_K);
        fetch_slab(thread, first + 2u * TILE_K);
        multiply_units();
        barrier();
        first += TILE_K;
    } while (first < job.end);
    [[dont_unroll]] for (uint number = 0u; number < EACH_M * EACH_N; number++) {
        finish_unit(subgroup, thread, job, number);
    }
}
