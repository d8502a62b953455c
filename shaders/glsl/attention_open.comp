// Attention of half-precision operands on open matrix units: those that can reduce a row, tell
// where an element lies, and turn sums into a factor. So the scores never leave the registers.
// WGSL has no such units, and so no such kernel. The units are square, and EACH_M is 1.
//
// Weights are split into terms as in `attention_units`.

#include "common/means.glsl"

// Keys come first in shared memory, and values follow. Results leave a unit at a time.
const uint FIRST_VALUE = TILE_KEYS * (TILE_WIDTH / 8u + 1u);
const uint OCTETS = 2u * FIRST_VALUE;
const uint UNIT_QUADS = UNIT_M * UNIT_N / 4u;
const uint QUADS = THREADS / SUBGROUP * UNIT_QUADS;

#include "common/head_units.glsl"

const uint KEY_UNITS = TILE_KEYS / UNIT_N;

shared vec2 summaries[ROWS];
SumUnit scores[KEY_UNITS];
// Each element has its row's reference, and its column's part of the row's total weight.
SumUnit references;
SumUnit totals;

float greater(const in float a, const in float b) { return max(a, b); }
float plus(const in float a, const in float b) { return a + b; }

// The score of an element of a unit. `at` has the unit's first row and key, the batch and the end.
float score_at(const in uint row, const in uint column, const in float product, const in uvec4 at) {
    uint masks = row_start(MASK, Job(at.z, 0u, uvec2(0u), 0u, 0u), at.x + row);
    return score_of(product, at.y + column, min(seen_by(at.x + row), at.w), masks);
}

void multiply_keys() {
    [[unroll]] for (uint j = 0u; j < KEY_UNITS; j++) {
        scores[j] = no_sums();
    }
    [[unroll]] for (uint i = 0u; i < FEATURE_UNITS; i++) {
        [[unroll]] for (uint j = 0u; j < KEY_UNITS; j++) {
            RightUnit keys = right_unit(j * UNIT_N * PITCH + i * UNIT_K / 8u, PITCH, true);
            scores[j] = multiply_add(queries[i], keys, scores[j]);
        }
    }
}

// Turns the scores into weights, and rescales the sums to go with them.
void weigh() {
    SumUnit peaks = references;
    [[unroll]] for (uint j = 0u; j < KEY_UNITS; j++) {
        [[unroll]] for (int i = 0; i < peaks.length(); i++) {
            peaks[i] = max(peaks[i], scores[j][i]);
        }
    }
    SumUnit factors = references;
    coopMatReduceNV(references, peaks, gl_CooperativeMatrixReduceRowNV, greater);
    [[unroll]] for (int i = 0; i < factors.length(); i++) {
        factors[i] = exp(factors[i] - references[i]);
    }
    totals *= factors;
    [[unroll]] for (uint j = 0u; j < SUM_UNITS; j++) {
        sums[j] *= factors;
    }
    [[unroll]] for (uint j = 0u; j < KEY_UNITS; j++) {
        [[unroll]] for (int i = 0; i < peaks.length(); i++) {
            scores[j][i] = exp(scores[j][i] - references[i]) * LIFT;
        }
        totals += scores[j];
    }
}

// Takes from a unit of weights as many leading bits as a half has.
LeftUnit take_term(uint j) {
    uint bits = format_of(VALUES) == BF16 ? 0xffff0000u : 0xffffe000u;
    SumUnit term = scores[j];
    [[unroll]] for (int i = 0; i < term.length(); i++) {
        term[i] = uintBitsToFloat(floatBitsToUint(term[i]) & bits);
    }
    scores[j] -= term;
    return LeftUnit(term);
}

void add_values(uint j) {
    LeftUnit first = take_term(j);
    LeftUnit second = format_of(VALUES) == BF16 ? take_term(j) : LeftUnit(scores[j]);
    LeftUnit third = LeftUnit(scores[j]);
    [[unroll]] for (uint i = 0u; i < SUM_UNITS; i++) {
        uint start = FIRST_VALUE + j * UNIT_K * PITCH + i * UNIT_N / 8u;
        RightUnit values = right_unit(start, PITCH, false);
        sums[i] = multiply_add(second, values, multiply_add(first, values, sums[i]));
        if (format_of(VALUES) == BF16) {
            sums[i] = multiply_add(third, values, sums[i]);
        }
    }
}

// Notes one field of the summaries of a subgroup's rows, from a unit that has it in every column.
void summarise(uint subgroup, uint lane, uint field, SumUnit unit) {
    put_sums(subgroup * UNIT_QUADS, UNIT_N / 4u, unit);
    unit_barrier();
    for (uint row = lane; row < UNIT_M; row += SUBGROUP) {
        uint quad = subgroup * UNIT_QUADS + row * UNIT_N / 4u;
        summaries[row_at(subgroup, 0u) + row][field] = quads[quad].x;
    }
    unit_barrier();
}

void finish_rows(uint subgroup, uint lane, Job job) {
    SumUnit whole;
    coopMatReduceNV(whole, totals, gl_CooperativeMatrixReduceRowNV, plus);
    summarise(subgroup, lane, 0u, references);
    summarise(subgroup, lane, 1u, whole);
    // A driver may leave so large a loop rolled, and a variable index would put the sums in memory.
    // Nor can they be shifted along, as Mesa copies such a chain of units in the wrong order.
    [[dont_unroll]] for (uint number = 0u; number < SUM_UNITS; number++) {
        [[unroll]] for (uint i = 0u; i < SUM_UNITS; i++) {
            if (i == number) {
                put_sums(subgroup * UNIT_QUADS, UNIT_N / 4u, sums[i]);
            }
        }
        unit_barrier();
        for (uint quad = lane; quad < UNIT_QUADS; quad += SUBGROUP) {
            uint row = row_at(subgroup, 0u) + quad * 4u / UNIT_N;
            uint column = number * UNIT_N + quad * 4u % UNIT_N;
            vec4 own = quads[subgroup * UNIT_QUADS + quad];
            finish_quad(job, job.corner.x + row, column, own, summaries[row]);
        }
        unit_barrier();
    }
}

void run(uint group, uint subgroup, uint thread) {
    Job job = job_of(group, TILE_WIDTH);
    uint row = job.corner.x + row_at(subgroup, 0u);
    // Without a mask, all of the subgroup's rows see this many keys.
    uint plain = is_bound(MASK) ? 0u : min(seen_by(row), job.end);
    load_queries(subgroup, thread, job);
    [[unroll]] for (uint i = 0u; i < SUM_UNITS; i++) {
        sums[i] = no_sums();
    }
    references = SumUnit(no_reference());
    totals = no_sums();

    fetch_lines(KEYS, thread, job, job.begin);
    stage_lines(KEYS, 0u, thread, TILE_KEYS);
    [[dont_unroll]] for (uint block = job.begin; block < job.end; block += TILE_KEYS) {
        fetch_lines(VALUES, thread, job, block);
        barrier();
        multiply_keys();
        stage_lines(VALUES, FIRST_VALUE, thread, job.end - block);
        fetch_lines(KEYS, thread, job, block + TILE_KEYS);
        if (block + TILE_KEYS <= plain) {
            [[unroll]] for (uint j = 0u; j < KEY_UNITS; j++) {
                scores[j] *= from_bits(params.scale);
            }
        } else {
            [[unroll]] for (uint j = 0u; j < KEY_UNITS; j++) {
                uvec4 at = uvec4(row, block + j * UNIT_N, job.batch, job.end);
                coopMatPerElementNV(scores[j], scores[j], score_at, at);
            }
        }
        weigh();
        barrier();
        [[unroll]] for (uint j = 0u; j < KEY_UNITS; j++) {
            add_values(j);
        }
        stage_lines(KEYS, 0u, thread, TILE_KEYS);
    }
    finish_rows(subgroup, thread % SUBGROUP, job);
}
