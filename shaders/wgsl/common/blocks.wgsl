// The products of attention in f32 registers. A workgroup has ROWS lines of its own, and meets
// those of another operand a block at a time. A team of MEMBERS threads has four of the own lines,
// which are the lanes of its vectors. For the scores each member takes EACH_KEYS lines of a block,
// and for weighted sums EACH_QUADS quads of columns.
//
// The including kernel declares SETS, its number of weighted sums.

#include "common/attention.wgsl"
#include "common/entry.wgsl"

const BLOCK = MEMBERS * EACH_KEYS;
const VALUE_QUADS = MEMBERS * EACH_QUADS;

// The slab holds in turn DEPTH quads of each line on both sides, a quad from each thread, and
// VALUE_LINES whole lines. The odd pitch puts neighbouring lines on different banks.
const PITCH = DEPTH + 1u;

var<workgroup> slab: array<vec4f, (ROWS + BLOCK) * PITCH>;
var<workgroup> weights: array<vec4f, THREADS * EACH_KEYS>;
var<private> scores: array<vec4f, EACH_KEYS>;
var<private> sums: array<vec4f, SETS * EACH_QUADS * 4u>;

fn stage_features(slots: vec2u, thread: u32, job: Job, block: u32, feature: u32) {
    let first = feature + thread % DEPTH * 4u;
    for (var turn = 0u; turn < (ROWS * DEPTH + THREADS - 1u) / THREADS; turn++) { // unroll
        let line = (turn * THREADS + thread) / DEPTH;
        let quad = load_quad(slots.x, job, job.corner.x + line, first);
        if line < ROWS {
            slab[line * PITCH + thread % DEPTH] = quad;
        }
    }
    for (var turn = 0u; turn < BLOCK * DEPTH / THREADS; turn++) { // unroll
        let line = (turn * THREADS + thread) / DEPTH;
        slab[(ROWS + line) * PITCH + thread % DEPTH] = load_quad(slots.y, job, block + line, first);
    }
}

fn multiply_features(team: u32, member: u32) {
    for (var quad = 0u; quad < DEPTH; quad++) {
        var rows: mat4x4f;
        for (var i = 0u; i < 4u; i++) { // unroll
            rows[i] = slab[(team * 4u + i) * PITCH + quad];
        }
        rows = transpose(rows);
        for (var j = 0u; j < EACH_KEYS; j++) { // unroll
            let key = slab[(ROWS + member + j * MEMBERS) * PITCH + quad];
            for (var i = 0u; i < 4u; i++) { // unroll
                scores[j] = fma(rows[i], vec4f(key[i]), scores[j]);
            }
        }
    }
}

// Sets `scores` to the dot products of the first slot's own lines with a block of the second's.
fn multiply_lines(slots: vec2u, thread: u32, job: Job, block: u32) {
    for (var j = 0u; j < EACH_KEYS; j++) { // unroll
        scores[j] = vec4f(0.0);
    }
    for (var feature = 0u; feature < len_of(slots.x); feature += DEPTH * 4u) {
        stage_features(slots, thread, job, block, feature);
        workgroupBarrier();
        multiply_features(thread / MEMBERS, thread % MEMBERS);
        workgroupBarrier();
    }
}

// The line within a block that one of a thread's scores is for.
fn line_of(thread: u32, j: u32) -> u32 { return thread % MEMBERS + j * MEMBERS; }

fn put_weights(thread: u32, j: u32, own: vec4f) {
    weights[thread / MEMBERS * BLOCK + line_of(thread, j)] = own;
}

// Lines from the job's end on are zeros: a cache may hold anything there.
fn stage_lines(slot: u32, thread: u32, job: Job, first: u32) {
    for (var turn = 0u; turn < VALUE_LINES * VALUE_QUADS / THREADS; turn++) { // unroll
        let index = turn * THREADS + thread;
        let line = first + index / VALUE_QUADS;
        let quad = load_quad(slot, job, line, job.corner.y + index % VALUE_QUADS * 4u);
        slab[index] = select(vec4f(0.0), quad, line < job.end);
    }
}

fn add_staged(which: u32, first_weight: u32, member: u32) {
    for (var line = 0u; line < VALUE_LINES; line++) {
        let rows = weights[first_weight + line];
        for (var j = 0u; j < EACH_QUADS; j++) { // unroll
            let values = slab[line * VALUE_QUADS + member + j * MEMBERS];
            for (var i = 0u; i < 4u; i++) { // unroll
                let sum = (which * EACH_QUADS + j) * 4u + i;
                sums[sum] = fma(vec4f(rows[i]), values, sums[sum]);
            }
        }
    }
}

// Adds a block of a slot's lines, times the weights that were put, to one set of sums.
fn add_lines(slot: u32, which: u32, thread: u32, job: Job, block: u32) {
    for (var line = 0u; line < min(BLOCK, job.end - block); line += VALUE_LINES) {
        stage_lines(slot, thread, job, block + line);
        workgroupBarrier();
        add_staged(which, thread / MEMBERS * BLOCK + line, thread % MEMBERS);
        workgroupBarrier();
    }
}

// The own line and the first column of one of a set's sums.
fn place_of(thread: u32, job: Job, i: u32) -> vec2u {
    return job.corner + vec2u(thread / MEMBERS * 4u + i % 4u, line_of(thread, i / 4u) * 4u);
}

fn clear_sums() {
    for (var i = 0u; i < SETS * EACH_QUADS * 4u; i++) { // unroll
        sums[i] = vec4f(0.0);
    }
}

// The greatest, or the sum, of a quad from each member of the team.
fn pool(thread: u32, own: vec4f, greatest: bool) -> vec4f {
    slab[thread] = own;
    workgroupBarrier();
    let first = thread - thread % MEMBERS;
    var pooled = slab[first];
    for (var member = 1u; member < MEMBERS; member++) {
        pooled = select(pooled + slab[first + member], max(pooled, slab[first + member]), greatest);
    }
    workgroupBarrier();
    return pooled;
}
