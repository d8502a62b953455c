// The products of attention in f32 registers. A workgroup has ROWS lines of its own, and meets
// those of another operand a block at a time. A team of MEMBERS threads has four of the own lines,
// which are the lanes of its vectors. For the scores each member takes EACH_KEYS lines of a block,
// and for weighted sums EACH_QUADS quads of columns.
//
// The including kernel declares SETS, its number of weighted sums.

#include "common/attention.glsl"
#include "common/entry.glsl"

const uint BLOCK = MEMBERS * EACH_KEYS;
const uint VALUE_QUADS = MEMBERS * EACH_QUADS;

// The slab holds in turn DEPTH quads of each line on both sides, a quad from each thread, and
// VALUE_LINES whole lines. The odd pitch puts neighbouring lines on different banks.
const uint PITCH = DEPTH + 1u;

shared vec4 slab[(ROWS + BLOCK) * PITCH];
shared vec4 weights[THREADS * EACH_KEYS];
vec4 scores[EACH_KEYS];
vec4 sums[SETS * EACH_QUADS * 4u];

void stage_features(uvec2 slots, uint thread, Job job, uint block, uint feature) {
    uint first = feature + thread % DEPTH * 4u;
    [[unroll]] for (uint turn = 0u; turn < (ROWS * DEPTH + THREADS - 1u) / THREADS; turn++) {
        uint line = (turn * THREADS + thread) / DEPTH;
        vec4 quad = load_quad(slots.x, job, job.corner.x + line, first);
        if (line < ROWS) {
            slab[line * PITCH + thread % DEPTH] = quad;
        }
    }
    [[unroll]] for (uint turn = 0u; turn < BLOCK * DEPTH / THREADS; turn++) {
        uint line = (turn * THREADS + thread) / DEPTH;
        slab[(ROWS + line) * PITCH + thread % DEPTH] = load_quad(slots.y, job, block + line, first);
    }
}

void multiply_features(uint team, uint member) {
    for (uint quad = 0u; quad < DEPTH; quad++) {
        mat4 rows;
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            rows[i] = slab[(team * 4u + i) * PITCH + quad];
        }
        rows = transpose(rows);
        [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
            vec4 key = slab[(ROWS + member + j * MEMBERS) * PITCH + quad];
            [[unroll]] for (uint i = 0u; i < 4u; i++) {
                scores[j] = fma(rows[i], vec4(key[i]), scores[j]);
            }
        }
    }
}

// Sets `scores` to the dot products of the first slot's own lines with a block of the second's.
void multiply_lines(uvec2 slots, uint thread, Job job, uint block) {
    [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
        scores[j] = vec4(0.0);
    }
    for (uint feature = 0u; feature < len_of(slots.x); feature += DEPTH * 4u) {
        stage_features(slots, thread, job, block, feature);
        barrier();
        multiply_features(thread / MEMBERS, thread % MEMBERS);
        barrier();
    }
}

// The line within a block that one of a thread's scores is for.
uint line_of(uint thread, uint j) { return thread % MEMBERS + j * MEMBERS; }

void put_weights(uint thread, uint j, vec4 own) {
    weights[thread / MEMBERS * BLOCK + line_of(thread, j)] = own;
}

// Lines from the job's end on are zeros: a cache may hold anything there.
void stage_lines(uint slot, uint thread, Job job, uint first) {
    [[unroll]] for (uint turn = 0u; turn < VALUE_LINES * VALUE_QUADS / THREADS; turn++) {
        uint index = turn * THREADS + thread;
        uint line = first + index / VALUE_QUADS;
        vec4 quad = load_quad(slot, job, line, job.corner.y + index % VALUE_QUADS * 4u);
        slab[index] = line < job.end ? quad : vec4(0.0);
    }
}

void add_staged(uint which, uint first_weight, uint member) {
    for (uint line = 0u; line < VALUE_LINES; line++) {
        vec4 rows = weights[first_weight + line];
        [[unroll]] for (uint j = 0u; j < EACH_QUADS; j++) {
            vec4 values = slab[line * VALUE_QUADS + member + j * MEMBERS];
            [[unroll]] for (uint i = 0u; i < 4u; i++) {
                uint sum = (which * EACH_QUADS + j) * 4u + i;
                sums[sum] = fma(vec4(rows[i]), values, sums[sum]);
            }
        }
    }
}

// Adds a block of a slot's lines, times the weights that were put, to one set of sums.
void add_lines(uint slot, uint which, uint thread, Job job, uint block) {
    for (uint line = 0u; line < min(BLOCK, job.end - block); line += VALUE_LINES) {
        stage_lines(slot, thread, job, block + line);
        barrier();
        add_staged(which, thread / MEMBERS * BLOCK + line, thread % MEMBERS);
        barrier();
    }
}

// The own line and the first column of one of a set's sums.
uvec2 place_of(uint thread, Job job, uint i) {
    return job.corner + uvec2(thread / MEMBERS * 4u + i % 4u, line_of(thread, i / 4u) * 4u);
}

void clear_sums() {
    [[unroll]] for (uint i = 0u; i < SETS * EACH_QUADS * 4u; i++) {
        sums[i] = vec4(0.0);
    }
}

// The greatest, or the sum, of a quad from each member of the team.
vec4 pool(uint thread, vec4 own, bool greatest) {
    slab[thread] = own;
    barrier();
    uint first = thread - thread % MEMBERS;
    vec4 pooled = slab[first];
    for (uint member = 1u; member < MEMBERS; member++) {
        pooled = greatest ? max(pooled, slab[first + member]) : pooled + slab[first + member];
    }
    barrier();
    return pooled;
}
