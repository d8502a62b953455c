// A float matrix product in f32, one tile of the result for each workgroup.
//
// A slab of both operands, TILE_K deep, passes through shared memory, while the next one is on its
// way into registers. Shared memory holds quads of neighbouring rows or columns for each k
// whatever the operands' layouts are, so every layout runs the same inner loop.

#include "common/entry.glsl"
#include "common/product.glsl"
#include "common/quads.glsl"

const uint THREADS_N = TILE_N / EACH_N;
const uint THREADS_M = TILE_M / EACH_M;
const uint QUADS_M = EACH_M / 4u;
const uint QUADS_N = EACH_N / 4u;

// Threads fetch blocks of 4 by 4, which they can transpose on their own.
const uint BLOCKS_K = TILE_K / 4u;
const uint LEFT_BLOCKS = TILE_M / 4u * BLOCKS_K;
const uint BLOCKS = TILE_N / 4u * BLOCKS_K + LEFT_BLOCKS;
const uint BLOCKS_EACH = (BLOCKS + THREADS - 1u) / THREADS;

// The quads for one k: those of the left operand, then those of the right.
const uint QUADS = (TILE_M + TILE_N) / 4u;
// A gap after every four k puts the blocks that neighbouring threads store on different banks.
const uint GAP = 8u / BLOCKS_K;
const uint SLAB = QUADS * TILE_K + 8u;

shared vec4 slabs[STAGES * SLAB];
vec4 sums[EACH_M * QUADS_N];
uvec4 fetched[BLOCKS_EACH * 4u];
// Where the columns of each block start, if the right operand is folded.
uint windows[BLOCKS_EACH * 4u];

// Where a block lies in its operand's slab: the quad of rows or columns, and the first k.
uvec2 block_place(uint slot, uint block) {
    uint quads = mix(TILE_N, TILE_M, slot == LEFT) / 4u;
    uvec2 along_k = uvec2(block / BLOCKS_K, block % BLOCKS_K * 4u);
    return follows_k(slot) ? along_k : uvec2(block % quads, block / quads * 4u);
}

// Starts the loads of a block. `corner` is the slab's first row or column and its first k.
void fetch_block(uint slot, uint turn, uint block, uint base, uvec2 corner) {
    uvec2 start = corner + block_place(slot, block) * uvec2(4u, 1u);
    uvec2 last = uvec2(side_of(slot), params.k) - 1u;
    uvec2 strides = uvec2(side_stride(slot), term_stride(slot));
    if (!follows_k(slot)) {
        start = start.yx;
        last = last.yx;
        strides = strides.yx;
    }
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        uint line = base + min(start.x + i, last.x) * strides.x;
        if (is_folded(slot)) {
            line = base + windows[turn * 4u + i] + tap_offset(min(start.y, last.y));
        }
        uint first = is_folded(slot) ? 0u : start.y;
        fetched[turn * 4u + i] = fetch_quad(slot, line, strides.y, first, last.y);
    }
}

// Puts a fetched block into the slab at `slab`, with zeros from `depth` on.
void stage_block(uint slot, uint turn, uint block, uint slab, uint depth) {
    mat4 quads;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        quads[i] = widen(slot, fetched[turn * 4u + i]);
    }
    if (follows_k(slot)) {
        quads = transpose(quads);
    }
    uvec2 place = block_place(slot, block);
    uint side = slot == LEFT ? 0u : TILE_M / 4u;
    uint first = slab + place.y * QUADS + place.y / 4u * GAP + side + place.x;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        bool past = RAGGED_K != 0u && place.y + i >= depth;
        slabs[first + i * QUADS] = past ? vec4(0.0) : quads[i];
    }
}

// Whether, on this turn, the thread has one of the first `count` blocks. It is a constant where
// all threads agree.
bool has_block(uint turn, uint thread, uint count) {
    return (turn + 1u) * THREADS <= count
        || (turn * THREADS < count && turn * THREADS + thread < count);
}

void fetch_slab(uint thread, uvec2 bases, uvec2 corner, uint k) {
    [[unroll]] for (uint turn = 0u; turn < BLOCKS_EACH; turn++) {
        uint block = turn * THREADS + thread;
        if (has_block(turn, thread, LEFT_BLOCKS)) {
            fetch_block(LEFT, turn, block, bases.x, uvec2(corner.x, k));
        } else if (has_block(turn, thread, BLOCKS)) {
            fetch_block(RIGHT, turn, block - LEFT_BLOCKS, bases.y, uvec2(corner.y, k));
        }
    }
}

void stage_slab(uint thread, uint slab, uint depth) {
    [[unroll]] for (uint turn = 0u; turn < BLOCKS_EACH; turn++) {
        uint block = turn * THREADS + thread;
        if (has_block(turn, thread, LEFT_BLOCKS)) {
            stage_block(LEFT, turn, block, slab, depth);
        } else if (has_block(turn, thread, BLOCKS)) {
            stage_block(RIGHT, turn, block - LEFT_BLOCKS, slab, depth);
        }
    }
}

void multiply_quads(uvec2 own, uint first) {
    vec4 columns[QUADS_N];
    [[unroll]] for (uint j = 0u; j < QUADS_N; j++) {
        columns[j] = slabs[first + TILE_M / 4u + own.y + j * THREADS_N];
    }
    [[unroll]] for (uint quad = 0u; quad < QUADS_M; quad++) {
        vec4 rows = slabs[first + own.x + quad * THREADS_M];
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            [[unroll]] for (uint j = 0u; j < QUADS_N; j++) {
                uint sum = (quad * 4u + i) * QUADS_N + j;
                sums[sum] = fma(vec4(rows[i]), columns[j], sums[sum]);
            }
        }
    }
}

void multiply_slab(uvec2 own, uint slab) {
    [[unroll]] for (uint k = 0u; k < TILE_K; k++) {
        multiply_quads(own, slab + k * QUADS + k / 4u * GAP);
    }
}

// Finishes the thread's next two rows, and moves the later ones up. So the program is not compiled
// for every row.
void finish_rows(Job job, uvec2 own, uint done) {
    [[unroll]] for (uint i = 0u; i < 2u * QUADS_N; i++) {
        uint row = job.corner.x + (own.x + done / 4u * THREADS_M) * 4u + done % 4u + i / QUADS_N;
        uint column = job.corner.y + (own.y + i % QUADS_N * THREADS_N) * 4u;
        finish_quad(job.matrix, row, column, sums[i]);
    }
    [[unroll]] for (uint i = 0u; i < (EACH_M - 2u) * QUADS_N; i++) {
        sums[i] = sums[i + 2u * QUADS_N];
    }
}

void run(uint group, uint thread) {
    Job job = job_of(group);
    [[unroll]] for (uint i = 0u; i < BLOCKS_EACH * FOLDED; i++) {
        uint quad = block_place(RIGHT, i / 4u * THREADS + thread - LEFT_BLOCKS).x;
        windows[i] = window_offset(min(job.corner.y + quad * 4u + i % 4u, params.n - 1u));
    }
    // Threads pair up down the rows, so for either operand half of them read what a neighbour does.
    uvec2 own = uvec2(thread % 2u + thread / (2u * THREADS_N) * 2u, thread / 2u % THREADS_N);

    [[unroll]] for (uint i = 0u; i < EACH_M * QUADS_N; i++) {
        sums[i] = vec4(0.0);
    }
    fetch_slab(thread, job.bases, job.corner, job.begin);
    uint slab = 0u;
    for (uint k = job.begin; k < job.end; k += TILE_K) {
        stage_slab(thread, slab, job.end - k);
        barrier();
        // The last turn fetches its own slab again, which is in cache, rather than branch.
        fetch_slab(thread, job.bases, job.corner, mix(k, k + TILE_K, k + TILE_K < job.end));
        multiply_slab(own, slab);
        if (STAGES == 1u) {
            barrier();
        } else {
            slab = SLAB - slab;
        }
    }
    [[dont_unroll]] for (uint done = 0u; done < EACH_M; done += 2u) {
        finish_rows(job, own, done);
    }
}
