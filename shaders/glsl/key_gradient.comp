// The gradients of attention's keys and values. A workgroup takes ROWS keys through all the rows
// that see them, so nothing is added across workgroups. The summaries are the queries' gradient's.

const uint SETS = 2u;

#include "common/blocks.glsl"

// The job's corner has its first key, and its ends count rows. Earlier keys have more of those.
Job keys_of(uint group) {
    uint tiles = (params.keys + ROWS - 1u) / ROWS;
    uint first = group % tiles * ROWS;
    uint query = min(uint(max(int(first) - int(params.causal_offset), 0)), size_of(1u));
    return Job(group / tiles, 0u, uvec2(first, 0u), query * size_of(2u), row_count());
}

vec4 summary_of(Job job, uint row) {
    uint first = offset_of(SUMMARIES) + number_of(job, row) * 4u;
    return widen(SUMMARIES, fetch_quad(SUMMARIES, first, 1u, 0u, 3u));
}

// Turns a row's dot products with the team's keys into weights.
vec4 weights_of(vec4 products, Job job, uint row, uint first_key) {
    uint seen = row < job.end ? seen_by(row) : 0u;
    vec4 own;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        own[i] = score_of(products[i], first_key + i, seen, row_start(MASK, job, row));
    }
    vec4 summary = summary_of(job, row);
    return exp(own - summary.x) * summary.y;
}

void store_sums(uint slot, uint len, Job job, uvec2 place, vec4 quad) {
    if (place.x < params.keys && place.y < len) {
        uint index = offset_of(slot) + (job.batch * params.keys + place.x) * len + place.y;
        store_quad(slot, index, len - place.y, quad);
    }
}

void run(uint group, uint thread) {
    Job job = keys_of(group);
    uint first_key = place_of(thread, job, 0u).x;
    clear_sums();
    for (uint block = job.begin; block < job.end; block += BLOCK) {
        multiply_lines(uvec2(KEYS, QUERIES), thread, job, block);
        vec4 held[EACH_KEYS];
        [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
            held[j] = weights_of(scores[j], job, block + line_of(thread, j), first_key);
            put_weights(thread, j, held[j]);
        }
        add_lines(GRADIENTS, 1u, thread, job, block);
        multiply_lines(uvec2(VALUES, GRADIENTS), thread, job, block);
        [[unroll]] for (uint j = 0u; j < EACH_KEYS; j++) {
            uint row = block + line_of(thread, j);
            uvec4 keys = first_key + uvec4(0u, 1u, 2u, 3u);
            vec4 own = held[j] * (scores[j] - summary_of(job, row).z);
            put_weights(thread, j, mix(vec4(0.0), own, lessThan(keys, uvec4(seen_by(row)))));
        }
        add_lines(QUERIES, 0u, thread, job, block);
    }
    [[unroll]] for (uint i = 0u; i < EACH_QUADS * 4u; i++) {
        uvec2 place = place_of(thread, job, i);
        store_sums(OF_KEYS, size_of(0u), job, place, sums[i] * from_bits(params.scale));
        store_sums(OF_VALUES, params.width, job, place, sums[EACH_QUADS * 4u + i]);
    }
}
