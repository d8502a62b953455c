// Attention of half-precision operands on matrix units, without storing the scores.
//
// Nothing says which thread holds which element of a unit. So scores pass through shared memory,
// where a team of threads takes each row, and so do the sums when a reference moves. To make that
// rare, a reference stays until a score passes it by SLACK; weights then still fit a half.
//
// One half would round a weight a thousand times as coarsely as the other kernels do. So each is a
// sum of two f16 or three bf16, and the values are multiplied by these terms in turn.

#include "common/means.glsl"

const float SLACK = 5.0;
const uint TEAM = THREADS / ROWS;
// The quads of a row of scores that one thread takes.
const uint HELD = TILE_KEYS / 4u / TEAM;

// Queries, keys and values take turns in the first octets, and the weights follow. One more element
// between lines spreads them over the banks.
const uint FIRST_WEIGHT = TILE_KEYS * (TILE_WIDTH / 8u + 1u);
const uint WEIGHT_PITCH = TILE_KEYS / 8u + 1u;
const uint OCTETS = FIRST_WEIGHT + ROWS * WEIGHT_PITCH;
const uint SCORE_PITCH = TILE_KEYS / 4u + 1u;
const uint QUADS = ROWS * SCORE_PITCH;

#include "common/head_units.glsl"

shared float pooled[THREADS];
// One more than the last block in which sums had to be rescaled.
shared uint rescaled;
vec4 held[HELD];

// The dot products of the subgroup's rows with one unit of keys, into shared memory.
void multiply_keys(uint subgroup, uint key) {
    SumUnit products[EACH_M];
    [[unroll]] for (uint i = 0u; i < EACH_M; i++) {
        products[i] = no_sums();
    }
    [[unroll]] for (uint j = 0u; j < FEATURE_UNITS; j++) {
        RightUnit keys = right_unit(key * PITCH + j * UNIT_K / 8u, PITCH, true);
        [[unroll]] for (uint i = 0u; i < EACH_M; i++) {
            products[i] = multiply_add(queries[i * FEATURE_UNITS + j], keys, products[i]);
        }
    }
    [[unroll]] for (uint i = 0u; i < EACH_M; i++) {
        put_sums(row_at(subgroup, i) * SCORE_PITCH + key / 4u, SCORE_PITCH, products[i]);
    }
}

// Adds the values of one unit of keys, times their weights.
void add_values(uint subgroup, uint key) {
    LeftUnit weights[EACH_M];
    [[unroll]] for (uint i = 0u; i < EACH_M; i++) {
        uint first = FIRST_WEIGHT + row_at(subgroup, i) * WEIGHT_PITCH + key / 8u;
        weights[i] = left_unit(first, WEIGHT_PITCH, true);
    }
    [[unroll]] for (uint j = 0u; j < SUM_UNITS; j++) {
        RightUnit values = right_unit(key * PITCH + j * UNIT_N / 8u, PITCH, false);
        [[unroll]] for (uint i = 0u; i < EACH_M; i++) {
            sums[i * SUM_UNITS + j] = multiply_add(weights[i], values, sums[i * SUM_UNITS + j]);
        }
    }
}

// Moves the sums of TILE_KEYS columns from `first` on to where the scores were, or back.
void move_sums(uint subgroup, uint first, bool back) {
    [[unroll]] for (uint i = 0u; i < EACH_M * SUM_UNITS; i++) {
        uint column = i % SUM_UNITS * UNIT_N - first;
        uint index = row_at(subgroup, i / SUM_UNITS) * SCORE_PITCH + column / 4u;
        if (column < TILE_KEYS && back) {
            sums[i] = get_sums(index, SCORE_PITCH);
        } else if (column < TILE_KEYS) {
            put_sums(index, SCORE_PITCH, sums[i]);
        }
    }
    barrier();
}

// Where a thread's quads start. The members of a team are ROWS threads apart.
uint own_quads(uint thread) { return thread % ROWS * SCORE_PITCH + thread / ROWS * HELD; }

void rescale_sums(uint subgroup, uint thread, float factor) {
    for (uint first = 0u; first < TILE_WIDTH; first += TILE_KEYS) {
        move_sums(subgroup, first, false);
        for (uint i = 0u; i < HELD; i++) {
            quads[own_quads(thread) + i] *= factor;
        }
        barrier();
        move_sums(subgroup, first, true);
    }
}

// Holds the thread's scores of keys from `first` on, and returns the greatest.
float hold_scores(uint thread, uint first, uint seen, uint masks) {
    float peak = no_reference();
    [[unroll]] for (uint i = 0u; i < HELD; i++) {
        vec4 products = quads[own_quads(thread) + i];
        [[unroll]] for (uint lane = 0u; lane < 4u; lane++) {
            held[i][lane] = score_of(products[lane], first + i * 4u + lane, seen, masks);
            peak = max(peak, held[i][lane]);
        }
    }
    return peak;
}

// Turns the held scores into weights, and returns their sum.
float weigh(float reference) {
    vec4 total = vec4(0.0);
    [[unroll]] for (uint i = 0u; i < HELD; i++) {
        held[i] = exp(held[i] - reference) * LIFT;
        total += held[i];
    }
    return total.x + total.y + total.z + total.w;
}

// Takes from a held quad as many leading bits as a half has, and returns them as halves.
uvec2 take_term(uint i) {
    bool brain = format_of(VALUES) == BF16;
    uvec4 bits = floatBitsToUint(held[i]) & uvec4(brain ? 0xffff0000u : 0xffffe000u);
    vec4 term = uintBitsToFloat(bits);
    held[i] -= term;
    return brain ? (bits.xz >> 16u) | bits.yw : uvec2(packHalf2x16(term.xy), packHalf2x16(term.zw));
}

// Puts the next term of the held weights into shared memory.
void put_term(uint thread) {
    uint first = FIRST_WEIGHT + thread % ROWS * WEIGHT_PITCH + thread / ROWS * HELD / 2u;
    [[unroll]] for (uint i = 0u; i < HELD / 2u; i++) {
        put_octet(first + i, uvec4(take_term(2u * i), take_term(2u * i + 1u)));
    }
}

// The greatest, or the sum, of what the team's members have pooled.
float team_result(uint thread, bool greatest) {
    float result = pooled[thread % ROWS];
    [[unroll]] for (uint i = 0u; i < TEAM - 1u; i++) {
        float other = pooled[thread % ROWS + (i + 1u) * ROWS];
        result = greatest ? max(result, other) : result + other;
    }
    return result;
}

void run(uint group, uint subgroup, uint thread) {
    Job job = job_of(group, TILE_WIDTH);
    uint row = job.corner.x + thread % ROWS;
    uint column = thread / ROWS * HELD * 4u;
    uint seen = min(seen_by(row), job.end);
    uint masks = row_start(MASK, job, row);
    if (thread == 0u) {
        rescaled = 0u;
    }
    load_queries(subgroup, thread, job);
    [[unroll]] for (uint i = 0u; i < EACH_M * SUM_UNITS; i++) {
        sums[i] = no_sums();
    }
    float reference = no_reference();
    float total = 0.0;

    fetch_lines(KEYS, thread, job, job.begin);
    for (uint block = job.begin; block < job.end; block += TILE_KEYS) {
        stage_lines(KEYS, 0u, thread, job.end - block);
        barrier();
        fetch_lines(VALUES, thread, job, block);
        for (uint key = 0u; key < TILE_KEYS; key += UNIT_N) {
            multiply_keys(subgroup, key);
        }
        barrier();
        stage_lines(VALUES, 0u, thread, job.end - block);
        fetch_lines(KEYS, thread, job, block + TILE_KEYS);
        float own = hold_scores(thread, block + column, seen, masks);
        pooled[thread] = own;
        // In the first block the sums are zeros, which need no rescaling.
        if (own - reference > SLACK && block != job.begin) {
            atomicMax(rescaled, block + 1u);
        }
        barrier();
        float peak = team_result(thread, true);
        float moved = peak - reference > SLACK ? peak : reference;
        float factor = exp(reference - moved);
        reference = moved;
        total = fma(total, factor, weigh(reference));
        if (rescaled == block + 1u) {
            rescale_sums(subgroup, thread, factor);
        }
        for (uint term = 0u; term < (format_of(VALUES) == BF16 ? 3u : 2u); term++) {
            put_term(thread);
            barrier();
            for (uint key = 0u; key < TILE_KEYS; key += UNIT_K) {
                add_values(subgroup, key);
            }
            barrier();
        }
    }

    pooled[thread] = total;
    for (uint first = 0u; first < TILE_WIDTH; first += TILE_KEYS) {
        move_sums(subgroup, first, false);
        vec2 summary = vec2(reference, team_result(thread, false));
        for (uint i = 0u; i < HELD; i++) {
            finish_quad(job, row, first + column + i * 4u, quads[own_quads(thread) + i], summary);
        }
        barrier();
    }
}
