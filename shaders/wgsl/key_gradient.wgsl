// The gradients of attention's keys and values. A workgroup takes ROWS keys through all the rows
// that see them, so nothing is added across workgroups. The summaries are the queries' gradient's.

const SETS = 2u;

#include "common/blocks.wgsl"

// The job's corner has its first key, and its ends count rows. Earlier keys have more of those.
fn keys_of(group: u32) -> Job {
    let tiles = (params.keys + ROWS - 1u) / ROWS;
    let first = group % tiles * ROWS;
    let query = min(u32(max(i32(first) - i32(params.causal_offset), 0)), size_of(1u));
    return Job(group / tiles, 0u, vec2u(first, 0u), query * size_of(2u), row_count());
}

fn summary_of(job: Job, row: u32) -> vec4f {
    let first = offset_of(SUMMARIES) + number_of(job, row) * 4u;
    return widen(SUMMARIES, fetch_quad(SUMMARIES, first, 1u, 0u, 3u));
}

// Turns a row's dot products with the team's keys into weights.
fn weights_of(products: vec4f, job: Job, row: u32, first_key: u32) -> vec4f {
    let seen = select(0u, seen_by(row), row < job.end);
    var own: vec4f;
    for (var i = 0u; i < 4u; i++) { // unroll
        own[i] = score_of(products[i], first_key + i, seen, row_start(MASK, job, row));
    }
    let summary = summary_of(job, row);
    return exp(own - summary.x) * summary.y;
}

fn store_sums(slot: u32, len: u32, job: Job, place: vec2u, quad: vec4f) {
    if place.x < params.keys && place.y < len {
        let index = offset_of(slot) + (job.batch * params.keys + place.x) * len + place.y;
        store_quad(slot, index, len - place.y, quad);
    }
}

fn run(group: u32, thread: u32) {
    let job = keys_of(group);
    let first_key = place_of(thread, job, 0u).x;
    clear_sums();
    for (var block = job.begin; block < job.end; block += BLOCK) {
        multiply_lines(vec2u(KEYS, QUERIES), thread, job, block);
        var held: array<vec4f, EACH_KEYS>;
        for (var j = 0u; j < EACH_KEYS; j++) { // unroll
            held[j] = weights_of(scores[j], job, block + line_of(thread, j), first_key);
            put_weights(thread, j, held[j]);
        }
        add_lines(GRADIENTS, 1u, thread, job, block);
        multiply_lines(vec2u(VALUES, GRADIENTS), thread, job, block);
        for (var j = 0u; j < EACH_KEYS; j++) { // unroll
            let row = block + line_of(thread, j);
            let keys = first_key + vec4u(0u, 1u, 2u, 3u);
            let own = held[j] * (scores[j] - summary_of(job, row).z);
            put_weights(thread, j, select(vec4f(0.0), own, keys < vec4u(seen_by(row))));
        }
        add_lines(QUERIES, 0u, thread, job, block);
    }
    for (var i = 0u; i < EACH_QUADS * 4u; i++) { // unroll
        let place = place_of(thread, job, i);
        store_sums(OF_KEYS, size_of(0u), job, place, sums[i] * from_bits(params.scale));
        store_sums(OF_VALUES, params.width, job, place, sums[EACH_QUADS * 4u + i]);
    }
}
