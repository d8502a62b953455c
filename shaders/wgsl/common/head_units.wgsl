// What the kernels of attention on matrix units share. Each subgroup keeps the queries and the sums
// of EACH_M units of rows in registers. Lines pass through shared memory, TILE_KEYS at a time.

#include "common/attention.wgsl"
#include "common/units.wgsl"

// A factor of all weights, which keeps small ones out of the subnormals of f16.
const LIFT = 256.0;
// One more octet between lines spreads them over the banks.
const ACROSS = TILE_WIDTH / 8u;
const PITCH = ACROSS + 1u;
const TURNS = (TILE_KEYS * ACROSS + THREADS - 1u) / THREADS;
// The units across a head's features and across its values.
const FEATURE_UNITS = TILE_WIDTH / UNIT_K;
const SUM_UNITS = TILE_WIDTH / UNIT_N;

var<private> queries: array<LeftUnit, EACH_M * FEATURE_UNITS>;
var<private> sums: array<SumUnit, EACH_M * SUM_UNITS>;
var<private> fetched: array<vec4u, TURNS>;

// The line, and the octet in it, that a thread moves on a turn. Where all turns take the same
// octet, this lets the compiler see that.
fn place_at(turn: u32, thread: u32) -> vec2u {
    let octet = turn * THREADS + thread;
    let even = vec2u(turn * THREADS / ACROSS + thread / ACROSS, thread % ACROSS);
    return select(vec2u(octet / ACROSS, octet % ACROSS), even, THREADS % ACROSS == 0u);
}

// Starts the loads of the lines from `first` on. Coordinates are clamped, as a branch would make
// each load wait for the one before.
fn fetch_lines(slot: u32, thread: u32, job: Job, first: u32) {
    for (var turn = 0u; turn < TURNS; turn++) { // unroll
        let place = place_at(turn, thread);
        let column = min(place.y * 8u, len_of(slot) - 8u);
        fetched[turn] = read_vector(slot, (line_start(slot, job, first + place.x) + column) / 2u);
    }
}

// Puts the first `count` lines that were fetched at octet `start`, with zeros around them.
fn stage_lines(slot: u32, start: u32, thread: u32, count: u32) {
    for (var turn = 0u; turn < TURNS; turn++) { // unroll
        let place = place_at(turn, thread);
        // The scores of later keys are hidden, whatever they are.
        let present = (slot != VALUES || place.x < count) && place.y * 8u < len_of(slot);
        let words = select(vec4u(0u), fetched[turn], present);
        if TILE_KEYS * ACROSS % THREADS == 0u || place.x < TILE_KEYS {
            put_octet(start + place.x * PITCH + place.y, words);
        }
    }
}

// The first row of a subgroup's unit.
fn row_at(subgroup: u32, i: u32) -> u32 { return (subgroup * EACH_M + i) * UNIT_M; }

fn load_queries(subgroup: u32, thread: u32, job: Job) {
    for (var first = 0u; first < ROWS; first += TILE_KEYS) {
        fetch_lines(QUERIES, thread, job, job.corner.x + first);
        stage_lines(QUERIES, 0u, thread, TILE_KEYS);
        workgroupBarrier();
        for (var i = 0u; i < EACH_M * FEATURE_UNITS; i++) { // unroll
            let line = row_at(subgroup, i / FEATURE_UNITS) - first;
            if line < TILE_KEYS {
                queries[i] = left_unit(line * PITCH + i % FEATURE_UNITS * UNIT_K / 8u, PITCH, true);
            }
        }
        workgroupBarrier();
    }
}
