// Attention of half-precision operands on matrix units, without storing the scores.
//
// Nothing says which thread holds which element of a unit. So scores pass through shared memory,
// where a team of threads takes each row, and so do the sums when a reference moves. To make that
// rare, a reference stays until a score passes it by SLACK; weights then still fit a half.
//
// One half would round a weight a thousand times as coarsely as the other kernels do. So each is a
// sum of two f16 or three bf16, and the values are multiplied by these terms in turn.

#include "common/means.wgsl"

const SLACK = 5.0;
const TEAM = THREADS / ROWS;
// The quads of a row of scores that one thread takes.
const HELD = TILE_KEYS / 4u / TEAM;

// Queries, keys and values take turns in the first octets, and the weights follow. One more element
// between lines spreads them over the banks.
const FIRST_WEIGHT = TILE_KEYS * (TILE_WIDTH / 8u + 1u);
const WEIGHT_PITCH = TILE_KEYS / 8u + 1u;
const OCTETS = FIRST_WEIGHT + ROWS * WEIGHT_PITCH;
const SCORE_PITCH = TILE_KEYS / 4u + 1u;
const QUADS = ROWS * SCORE_PITCH;

#include "common/head_units.wgsl"

var<workgroup> pooled: array<f32, THREADS>;
// One more than the last block in which sums had to be rescaled.
var<workgroup> rescaled: atomic<u32>;
var<private> held: array<vec4f, HELD>;

// The dot products of the subgroup's rows with one unit of keys, into shared memory.
fn multiply_keys(subgroup: u32, key: u32) {
    var products: array<SumUnit, EACH_M>;
    for (var i = 0u; i < EACH_M; i++) { // unroll
        products[i] = no_sums();
    }
    for (var j = 0u; j < FEATURE_UNITS; j++) { // unroll
        let keys = right_unit(key * PITCH + j * UNIT_K / 8u, PITCH, true);
        for (var i = 0u; i < EACH_M; i++) { // unroll
            products[i] = multiply_add(queries[i * FEATURE_UNITS + j], keys, products[i]);
        }
    }
    for (var i = 0u; i < EACH_M; i++) { // unroll
        put_sums(row_at(subgroup, i) * SCORE_PITCH + key / 4u, SCORE_PITCH, products[i]);
    }
}

// Adds the values of one unit of keys, times their weights.
fn add_values(subgroup: u32, key: u32) {
    var weights: array<LeftUnit, EACH_M>;
    for (var i = 0u; i < EACH_M; i++) { // unroll
        let first = FIRST_WEIGHT + row_at(subgroup, i) * WEIGHT_PITCH + key / 8u;
        weights[i] = left_unit(first, WEIGHT_PITCH, true);
    }
    for (var j = 0u; j < SUM_UNITS; j++) { // unroll
        let values = right_unit(key * PITCH + j * UNIT_N / 8u, PITCH, false);
        for (var i = 0u; i < EACH_M; i++) { // unroll
            sums[i * SUM_UNITS + j] = multiply_add(weights[i], values, sums[i * SUM_UNITS + j]);
        }
    }
}

// Moves the sums of TILE_KEYS columns from `first` on to where the scores were, or back.
fn move_sums(subgroup: u32, first: u32, back: bool) {
    for (var i = 0u; i < EACH_M * SUM_UNITS; i++) { // unroll
        let column = i % SUM_UNITS * UNIT_N - first;
        let index = row_at(subgroup, i / SUM_UNITS) * SCORE_PITCH + column / 4u;
        if column < TILE_KEYS && back {
            sums[i] = get_sums(index, SCORE_PITCH);
        } else if column < TILE_KEYS {
            put_sums(index, SCORE_PITCH, sums[i]);
        }
    }
    workgroupBarrier();
}

// Where a thread's quads start. The members of a team are ROWS threads apart.
fn own_quads(thread: u32) -> u32 { return thread % ROWS * SCORE_PITCH + thread / ROWS * HELD; }

fn rescale_sums(subgroup: u32, thread: u32, factor: f32) {
    for (var first = 0u; first < TILE_WIDTH; first += TILE_KEYS) {
        move_sums(subgroup, first, false);
        for (var i = 0u; i < HELD; i++) {
            quads[own_quads(thread) + i] *= factor;
        }
        workgroupBarrier();
        move_sums(subgroup, first, true);
    }
}

// Holds the thread's scores of keys from `first` on, and returns the greatest.
fn hold_scores(thread: u32, first: u32, seen: u32, masks: u32) -> f32 {
    var peak = no_reference();
    for (var i = 0u; i < HELD; i++) { // unroll
        let products = quads[own_quads(thread) + i];
        for (var lane = 0u; lane < 4u; lane++) { // unroll
            held[i][lane] = score_of(products[lane], first + i * 4u + lane, seen, masks);
            peak = max(peak, held[i][lane]);
        }
    }
    return peak;
}

// Turns the held scores into weights, and returns their sum.
fn weigh(reference: f32) -> f32 {
    var total = vec4f(0.0);
    for (var i = 0u; i < HELD; i++) { // unroll
        held[i] = exp(held[i] - reference) * LIFT;
        total += held[i];
    }
    return total.x + total.y + total.z + total.w;
}

// Takes from a held quad as many leading bits as an f16 has, and returns them as halves.
fn take_term(i: u32) -> vec2u {
    let term = bitcast<vec4f>(bitcast<vec4u>(held[i]) & vec4u(0xffffe000u));
    held[i] -= term;
    return vec2u(pack2x16float(term.xy), pack2x16float(term.zw));
}

// Puts the next term of the held weights into shared memory.
fn put_term(thread: u32) {
    let first = FIRST_WEIGHT + thread % ROWS * WEIGHT_PITCH + thread / ROWS * HELD / 2u;
    for (var i = 0u; i < HELD / 2u; i++) { // unroll
        put_octet(first + i, vec4u(take_term(2u * i), take_term(2u * i + 1u)));
    }
}

// The greatest, or the sum, of what the team's members have pooled.
fn team_result(thread: u32, greatest: bool) -> f32 {
    var result = pooled[thread % ROWS];
    for (var i = 0u; i < TEAM - 1u; i++) { // unroll
        let other = pooled[thread % ROWS + (i + 1u) * ROWS];
        result = select(result + other, max(result, other), greatest);
    }
    return result;
}

fn run(group: u32, subgroup: u32, thread: u32) {
    let job = job_of(group, TILE_WIDTH);
    let row = job.corner.x + thread % ROWS;
    let column = thread / ROWS * HELD * 4u;
    let seen = min(seen_by(row), job.end);
    let masks = row_start(MASK, job, row);
    if thread == 0u {
        atomicStore(&rescaled, 0u);
    }
    load_queries(subgroup, thread, job);
    for (var i = 0u; i < EACH_M * SUM_UNITS; i++) { // unroll
        sums[i] = no_sums();
    }
    var reference = no_reference();
    var total = 0.0;

    fetch_lines(KEYS, thread, job, job.begin);
    for (var block = job.begin; block < job.end; block += TILE_KEYS) {
        stage_lines(KEYS, 0u, thread, job.end - block);
        workgroupBarrier();
        fetch_lines(VALUES, thread, job, block);
        for (var key = 0u; key < TILE_KEYS; key += UNIT_N) {
            multiply_keys(subgroup, key);
        }
        workgroupBarrier();
        stage_lines(VALUES, 0u, thread, job.end - block);
        fetch_lines(KEYS, thread, job, block + TILE_KEYS);
        let own = hold_scores(thread, block + column, seen, masks);
        pooled[thread] = own;
        // In the first block the sums are zeros, which need no rescaling.
        if own - reference > SLACK && block != job.begin {
            atomicMax(&rescaled, block + 1u);
        }
        workgroupBarrier();
        let peak = team_result(thread, true);
        let moved = select(reference, peak, peak - reference > SLACK);
        let factor = exp(reference - moved);
        reference = moved;
        total = fma(total, factor, weigh(reference));
        if atomicLoad(&rescaled) == block + 1u {
            rescale_sums(subgroup, thread, factor);
        }
        for (var term = 0u; term < 2u; term++) {
            put_term(thread);
            workgroupBarrier();
            for (var key = 0u; key < TILE_KEYS; key += UNIT_K) {
                add_values(subgroup, key);
            }
            workgroupBarrier();
        }
    }

    pooled[thread] = total;
    for (var first = 0u; first < TILE_WIDTH; first += TILE_KEYS) {
        move_sums(subgroup, first, false);
        let summary = vec2f(reference, team_result(thread, false));
        for (var i = 0u; i < HELD; i++) {
            finish_quad(job, row, first + column + i * 4u, quads[own_quads(thread) + i], summary);
        }
        workgroupBarrier();
    }
}
